openapi: 3.0.3
paths:
  /orders:
    get: &list
      operationId: listOrders
      responses:
        200: {content: {application/json: {schema: {type: array, items: {type: string}}}}}
    delete:
      <<: *list
      description: |
        Gone for good.
