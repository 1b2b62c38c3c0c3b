# One operation for each way in which a description is read better than 0.1.0 read it.
openapi: 3.0.3
paths:
  /notes:
    get:
      operationId: listNotes
      description: <p>Lists <a href="/v1/notes">notes</a>.</p>
      parameters:
        - {name: $filter, in: query, schema: {type: string, maxLength: 80}}
        - {name: "page[size]", in: query, schema: {type: integer}}
      responses:
        "200":
          headers: {X-Total: {schema: {type: integer}}}
          content:
            application/json:
              schema: {properties: {id: {type: integer}, text: {type: string}}}
    post:
      operationId: createNote
      requestBody:
        content:
          application/json:
            schema:
              additionalProperties: true
              properties:
                "@owner": {type: string, minLength: 1}
                ranks: {propertyNames: {type: integer, enum: [1, 2]}}
    put:
      operationId: importNotes
      requestBody:
        content:
          application/xml:
            schema: {xml: {name: notes}, properties: {note: {type: string}}}
    delete:
      operationId: deleteNotes
