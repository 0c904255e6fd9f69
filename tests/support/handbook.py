"""A small shop's handbook in English and Chinese, with questions that it answers and messages that it does not."""

ENGLISH = {
    "returns.md": (
        "# Returns\nUnused items can be sent back within 30 days of delivery for a full refund. "
        "Refunds reach the original card in five working days."
    ),
    "shipping.md": (
        "# Shipping\nOrders over $60 ship free. Express delivery takes two days and costs $14. We do "
        "not deliver to post office boxes."
    ),
    "errors.md": (
        "# Fault codes\n## Pump\nE-4012 means the pump is blocked. Unplug the machine and rinse the "
        "filter.\n## Heater\nE-4013 means the heater has overheated. Leave it off for an hour."
    ),
    "warranty.md": (
        "The Kestrel espresso machine has a two-year warranty that covers parts and labour, but not limescale damage."
    ),
    "account.md": (
        "To reset a forgotten password, choose Sign in, then Trouble signing in. The emailed link "
        "expires after 15 minutes."
    ),
    "care.md": ("Descale the boiler every three months with citric acid. Never use vinegar, which harms the seals."),
    "leave.md": ("Employees get 25 days of paid annual leave. Up to five unused days carry over to the next year."),
    "hours.md": (
        "The support line is open Monday to Friday, from 9 am to 6 pm Eastern time, and closed on public holidays."
    ),
}
CHINESE = {
    "退货.md": "# 退货政策\n商品签收后七天内可以无理由退货，退款将在三个工作日内原路退回。",
    "配送.md": "订单满九十九元免运费。偏远地区的快递一般需要五到七天送达。",
    "故障.md": "屏幕显示错误代码F-2210时，表示水箱缺水，加满水后重新开机即可。",
    "会员.md": "会员积分的有效期为两年，每一百积分可以抵扣一元。",
    "发票.md": "电子发票在订单完成后自动开具，如需修改抬头，请在三十天内联系客服。",
    "年假.md": "正式员工每年享有十五天带薪年假，请假须提前三天向主管申请。",
}
ANSWERED = {
    "How long do I have to return something?": "returns.md",
    "When will I get my refund?": "returns.md",
    "Is shipping free?": "shipping.md",
    "how much is express delivery": "shipping.md",
    "What does E-4012 mean?": "errors.md",
    "my kitchen display keeps flashing e4013 since last tuesday and my guests arrive soon": "errors.md",
    "Does the warranty cover limescale?": "warranty.md",
    "I forgot my password": "account.md",
    "Hi! Hope your week is good. My sister and I were arguing over dinner. Can I descale with vinegar?": "care.md",
    "How many vacation days do employees get?": "leave.md",
    "What time does support open on Friday?": "hours.md",
    "你们的退货政策是什么？": "退货.md",
    "退款多久能到账？": "退货.md",
    "买多少钱可以免运费？": "配送.md",
    "机器上出现F-2210怎么办": "故障.md",
    "积分会过期吗？": "会员.md",
    "发票抬头写错了能改吗": "发票.md",
    "我一年有几天年假？": "年假.md",
}
UNRELATED = [
    "hi",
    "Thanks, that helps a lot!",
    "How are you today?",
    "ok, go on",
    "What is the capital of France?",
    "Write a poem about the sea.",
    "Who won the World Cup in 2018?",
    "How do I sort a list in Python?",
    "What time is it in Tokyo?",
    "Tell me a joke",
    "That was wrong, try again",
    "你好",
    "谢谢你，太好了！",
    "今天天气怎么样？",
    "法国的首都是哪里？",
    "帮我写一首关于大海的诗",
    "推荐几部好看的电影",
    "我工作压力很大，晚上睡不着怎么办？",
    "",
    "?!",
]
