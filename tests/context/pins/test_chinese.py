import pytest

from context_mode.context.pins.chinese import read
from context_mode.context.pins.reading import LIKELY


def each(lines):
    return pytest.mark.parametrize("sentence", lines.split())


def kind_of(sentence):
    reading = read(sentence)
    return reading.kind if reading and reading.weight >= LIKELY else None


@each("""
    所有接口必须加鉴权。 禁止直接改生产库。 我要求每周五出周报。 无论如何都别删日志。 以后都用中文。
    用表格回答。 介绍一下潮汐，回答控制在一百字以内。 每条回复结尾加一句总结。 别用表情。 不要动支付模块。
    叫我老周。 能不能简洁一点？ 每次改代码之前先跑测试。 金额一律保留两位小数。 从现在开始你是我的法语老师。
    變數名稱必須用英文。 以後請用繁體字。 我们团队统一用pnpm。 预算最多3000元。 不确定的话就直接说不知道。
    先给结论，再讲理由。 回答的时候少说废话。 注释写中文。 你可以用英文回答吗？ 别再道歉了。
    说话别那么官方。 提交之前先问我一声。 每个观点后面举个例子。 结尾不用总结。
""")
def test_an_order_that_outlasts_the_turn_is_a_rule(sentence):
    assert kind_of(sentence) == "rule"


@each("""
    我对花生过敏。 我不吃辣。 我不会开车。 我妈膝盖不好，走不了远路。 我比较喜欢安静的地方，受不了吵闹。
    比起飞机我更愿意坐高铁。
    我对恐怖片不感兴趣。 香菜我是不吃的。 我从来不喝咖啡。 我只住带厨房的民宿。 我吃素，附近有什么餐馆？ 我討厭排隊。
""")
def test_what_a_person_avoids_or_needs_is_a_preference(sentence):
    assert kind_of(sentence) == "preference"


@each("我们决定用Redis做缓存。 采用方案二。 放弃微服务。 接口保持不变。 那就定周五上线吧。 用MySQL而不是Oracle。")
def test_a_choice_that_is_made_is_a_decision(sentence):
    assert kind_of(sentence) == "decision"


@each("""
    帮我写一首关于秋天的诗。 这张照片特别好看！ 要不要带伞？ 必须提前预约吗？ 我还没决定。 别客气。 这两个有什么区别？
    他说必须九点到。 我不知道怎么走。 这次用英文回答。 好的，记住了。 谢谢你的回答。 吃完饭以后要去哪儿？ 不用了，谢谢。
    我一直想去敦煌。 不得不说这里真大。
""")
def test_requests_questions_stories_and_chat_are_no_pins(sentence):
    assert kind_of(sentence) is None
