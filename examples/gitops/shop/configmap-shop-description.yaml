apiVersion: v1
kind: ConfigMap
metadata:
  name: shop-description
data:
  openapi.yaml: |
    openapi: 3.1.0
    info: {title: Shop, version: "1"}
    paths:
      /orders:
        get:
          operationId: listOrders
          summary: List the orders
          responses: {"200": {description: The orders}}
        post:
          operationId: createOrder
          summary: Create an order
          requestBody:
            required: true
            content:
              application/json:
                schema:
                  type: object
                  required: [item]
                  properties:
                    item: {type: string}
                    quantity: {type: integer, minimum: 1}
          responses: {"200": {description: The new order}}
