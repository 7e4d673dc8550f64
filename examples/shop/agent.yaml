# yaml-language-server: $schema=../../docs/agent.schema.json
name: shop
description: Helps the staff of an electronics shop with products, prices and orders.
action_type: tool_calling
instructions: |
  You assist the staff of an electronics shop. Answer in the user's language.
  - Take prices only from search_products. They are in yuan.
  - Do all arithmetic with calculate.
  - Send an email or delete an order only when asked to. A manager must approve each; if refused, say why and do not try again.
  - Say that something was done only if its tool said so.
max_steps: 10
model_timeout: 30s

tools:
  - {name: get_weather, level: read, rate_limit: 60/m}
  - {name: calculate, level: compute, rate_limit: 100/m}

  - name: search_products
    description: Search the catalogue, in English or Chinese. Gives names, prices and stock.
    command: [python3, shop.py, search_products]
    parameters:
      type: object
      properties:
        query: {type: string, maxLength: 200}
        category: {type: string, enum: [computers, phones, audio, accessories]}
      required: [query]
      additionalProperties: false
    level: read
    rate_limit: 30/m

  - name: send_email
    description: Send an email to one address.
    command: [python3, shop.py, send_email]
    parameters:
      type: object
      properties:
        to: {type: string, maxLength: 254}
        subject: {type: string, maxLength: 200}
        body: {type: string, maxLength: 20000}
      required: [to, subject, body]
      additionalProperties: false
    level: write
    rate_limit: 10/m
    confirm: An email goes out in the shop's name, and cannot be taken back.
    env: [SMTP_URL, SHOP_FROM]

  - name: delete_order
    description: Delete an order for good. Gives the order that was deleted.
    command: [python3, shop.py, delete_order]
    parameters:
      type: object
      properties:
        order_id: {type: integer, minimum: 1, maximum: 999999999}
      required: [order_id]
      additionalProperties: false
    level: dangerous
    rate_limit: 3/m
    confirm: A deleted order cannot be restored.

notify:
  command: [python3, shop.py, notify]
  env: [SMTP_URL, SHOP_FROM, SHOP_APPROVER]
  # url: ${SHOP_WEBHOOK}  # DingTalk, WeCom or Slack
