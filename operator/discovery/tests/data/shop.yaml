openapi: 3.0.3
info: {title: Shop, version: "1"}
servers: [{url: "https://shop.example/v1"}]
paths:
  /stores/{store}/orders:
    parameters:
      - {name: store, in: path, required: true, schema: {type: string, minLength: 2}}
    get:
      operationId: listOrders
      summary: List orders
      parameters:
        - {name: limit, in: query, description: How many, schema: {type: integer, maximum: 50}}
        - {name: tags, in: query, explode: false, schema: {type: array, items: {type: string}}}
      responses:
        "200":
          description: The orders
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Order"}}
    post:
      operationId: createOrder
      summary: Create an order
      description: |
        It ships
        at once.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Order"}
      responses:
        "201":
          description: The order
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Order"}
components:
  schemas:
    Order:
      type: object
      required: [id, state, buyer]
      properties:
        id: {type: integer, readOnly: true}
        state: {type: string, enum: [open, paid], description: Where it stands}
        note: {type: string, nullable: true, example: Leave at the door}
        buyer: {$ref: "#/components/schemas/Buyer"}
        parcel: {$ref: "#/components/schemas/Parcel"}
    Buyer:
      type: object
      properties:
        login: {type: string}
        email: {type: string, format: email}
    Parcel:
      type: object
      properties:
        grams: {type: number, minimum: 0.5}
        inside: {type: array, items: {$ref: "#/components/schemas/Parcel"}}
