# Valid OpenAPI, of which every operation would upset some client if it were listed as written.
openapi: 3.1.0
info: {title: Things, version: "1"}
paths:
  /things:
    get:
      operationId: listThings
      description: <p>Lists <strong>every</strong> thing. See <a href="/docs/things">the guide</a>.</p>
      parameters:
        - {name: $filter, in: query, description: "<p>An <code>OData</code> filter.</p>", schema: {type: string}}
        - {name: "page[size]", in: query, schema: {type: integer}}
        - {name: "ids[]", in: query, schema: {type: array, items: {type: integer}}}
        - {name: Created<, in: query, schema: {type: string}}
        - {name: Created>, in: query, schema: {type: string}}
        - {name: größe, in: query, schema: {type: string}}
        - {name: note, in: query, schema: {type: [string, "null"]}}
        - name: a_name_that_goes_on_for_so_long_that_no_model_api_takes_it_as_an_argument
          in: query
          schema: {type: string}
    post:
      operationId: createThing
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                bare: {type: array}
                anything: {type: array, items: {}}
                nested: {type: [array, "null"], items: {type: array}}
                point: {type: array, prefixItems: [{type: number}, {type: string}], items: false}
                colour: {type: [string, "null"], enum: [red, null]}
                mixed: {type: [integer, string, object], minimum: 1, maxLength: 3}
                file: {type: string, pattern: '^(?!\.)[\w.]+$'}
                word: {type: string, pattern: '^\p{L}+$'}
                link: {type: string, pattern: '^https\:'}
                code: {type: string, pattern: "^[A-Z]{3}$"}
                labels: {type: object, patternProperties: {'^\p{Ll}+$': {type: string}}, additionalProperties: false}
                either: {oneOf: [{type: string, pattern: "^(?=a)"}, {type: string, pattern: "^(?=b)"}]}
                tree: {$ref: "#/components/schemas/Tree"}
  /things/{id}:
    put:
      operationId: replaceTheWholeConfigurationOfOneThingInTheCurrentOrganization
      parameters: [{name: id, in: path, required: true, schema: {type: integer}}]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties: {name: {type: string}, alias: {type: string}}
              oneOf: [{required: [name]}, {required: [alias]}]
  /refunds:
    post: {operationId: createRefund}
components:
  schemas:
    Tree:
      type: [object, "null"]
      properties:
        children: {type: array, items: {$ref: "#/components/schemas/Tree"}}
        tags: {type: array}
