"""Words that stand for one another where a small embedder cannot tell: it is weak in Chinese, and knows few tools.

A question says "母亲" of a message that says "我妈", and "which database" of one that says "Postgres".
"""

import re
from functools import cache
from typing import NamedTuple

from context_mode.context.recall.words import is_character, topic_terms

# Each group is one person, by every name that people use.
_PEOPLE = """
母亲 妈,父亲 爸 爹,父母 爸 妈 父亲 母亲,姐姐 姐,哥哥 哥,弟弟 弟,妹妹 妹,妻子 老婆 媳妇 太太 爱人,丈夫 老公 爱人
孩子 儿子 女儿,儿子,女儿 闺女
爷爷 祖父,奶奶 祖母,外公 姥爷,外婆 姥姥,舅舅 舅,叔叔 叔,姑姑 姑,阿姨 姨,伯伯 伯父,嫂子 嫂,婶婶 婶
表哥,表姐,表弟,表妹,堂哥,堂姐,堂弟,堂妹,侄子,侄女,外甥 甥女,孙子,孙女,岳父 丈人,岳母 丈母,公公,婆婆
上司 领导 老板 上级 主管,下属 手下 部下,同事,同学,室友 舍友,邻居,房东,导师,闺蜜,发小,男友 男朋,女友 女朋
"""
# On the left, how a question puts it. On the right, what else an answer may say.
_KINDS = """
年龄 年纪 多大 几岁 岁数: 岁 出生
生日 出生: 生于
身高 多高 个子: 厘米 cm 一米
体重 多重: 公斤 斤 kg
职业 工作 职位 职务: 上班 任职 担任 从事 一行 退休
单位 公司: 上班 任职 就职
老家 家乡 故乡 籍贯: 来自 长大
学历 文化 教育: 毕业 本科 硕士 博士 高中 大专 读研 学位
爱好 兴趣 消遣 喜好: 喜欢 热爱 热衷 迷上 爱
性格 脾气 为人: 开朗 内向 外向 随和
电话 手机 联系:
邮箱 邮件:
住址 地址: 住 搬
身体 健康 毛病 生病: 病 疼 痛 炎 医生 医院 血压 过敏
忌口 能吃: 过敏 不吃
宠物: 猫 狗 兔 鹦鹉 仓鼠
价格 价钱 花费 费用 花钱: 块 元 票
database db: postgres postgresql psycopg mysql mariadb sqlite mongodb mongo dynamodb cassandra oracle clickhouse
postgres postgresql: psycopg psycopg2 asyncpg psql pgbouncer
framework: django flask fastapi rails laravel spring express nestjs react vue angular svelte nextjs pytorch tensorflow
frontend: react vue angular svelte nextjs bootstrap tailwind vite webpack
language: python java javascript typescript golang rust ruby php kotlin swift scala elixir
broker queue: kafka rabbitmq sqs nats pulsar celery sidekiq pubsub
cache: redis memcached valkey varnish cdn
host deploy cloud: aws ec2 gcp azure heroku vercel netlify digitalocean hetzner linode vps kubernetes
container: docker podman kubernetes k8s
proxy balancer: nginx haproxy caddy traefik envoy
ci pipeline: jenkins circleci travis gitlab buildkite workflow
monitoring observability: prometheus grafana datadog sentry opentelemetry
orm: sqlalchemy prisma hibernate sequelize typeorm
migration: schema alembic flyway liquibase
test: pytest unittest jest vitest mocha junit cypress playwright selenium
coverage: cov codecov
linter formatter lint: ruff flake8 pylint eslint prettier clippy
os: linux ubuntu debian fedora macos windows
editor ide: vscode vim neovim emacs intellij pycharm
payment: stripe paypal adyen braintree
login authentication auth: oauth jwt sso session password
hash: bcrypt argon2 scrypt pbkdf2 sha256
error bug exception: traceback crash fail
latency slow fast speed performance: ms milliseconds p95 p99
memory: ram oom leak heap
timeout expire expiry: ttl
deadline due:
launch release: rollout ship
"""
# These stand for each of their members, but no member for another.
_COLLECTIVE = ("父母", "孩子")


class Sense(NamedTuple):
    name: str
    asked: frozenset[str]
    """The words of a question that have this sense."""
    said: tuple[str, ...]
    """The words to look for."""


def senses_in(words: list[str]) -> list[Sense]:
    """Each sense once, in the order of `words`. The 弟 of 表弟 is no brother, so a character yields to its pair."""
    by_word = _senses()
    paired = {character for word in words if word in by_word and len(word) == 2 for character in word}
    return list(dict.fromkeys(sense for word in words if word not in paired for sense in by_word.get(word, ())))


def people_in(words: list[str]) -> list[Sense]:
    return [sense for sense in senses_in([word for word in words if not word.isascii()]) if sense in _people()]


def everyone() -> Sense:
    return Sense("people", frozenset(), tuple(dict.fromkeys(word for sense in _people() for word in sense.said)))


@cache
def _people() -> dict[Sense, None]:
    groups = (group.split() for group in re.split("[,\n]", _PEOPLE.strip()))
    return dict.fromkeys(
        Sense(names[0], frozenset(names[:1] if names[0] in _COLLECTIVE else names), tuple(names)) for names in groups
    )


@cache
def _senses() -> dict[str, list[Sense]]:
    kinds = []
    for line in _KINDS.strip().splitlines():
        asked, others = map(_keys, line.split(":"))
        kinds.append(Sense(asked[0], frozenset(asked), (*asked, *others)))
    by_word: dict[str, list[Sense]] = {}
    for sense in (*_people(), *kinds):
        for word in sense.asked:
            by_word.setdefault(word, []).append(sense)
    return by_word


def _keys(text: str) -> list[str]:
    return [key for word in text.split() for key in ([word] if is_character(word) else topic_terms(word))]
