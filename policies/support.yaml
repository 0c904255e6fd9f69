# Support bots: many short turns, in which order numbers and promises must not slip.
extends: default

allow_mode_header: false  # the operator decides, not each app

# rules:
#   - Never promise a refund without an order number.

compaction:
  keep_last: 8            # short messages make sense only with their neighbours
  high_risk: [complaint, cancel, warranty, chargeback, 投诉, 退货, 取消订单, 保修]

pins:
  cues: [contact me, deliver to, 联系我, 收货地址]

recall:
  synonyms:
    - [order number, order id, 订单号]
    - [tracking number, 快递单号, 运单号]

# fallback_reply: Sorry, I cannot answer right now. Please try again in a minute.
