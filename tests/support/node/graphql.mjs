// A graphql-http server at HOST PORT. It reads its schema from FILE for each request, so that a test can change it.
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { buildSchema, GraphQLError } from "graphql";
import { createHandler } from "graphql-http/lib/use/http";

const [host, port, file] = process.argv.slice(2);

const author = { name: "Mary Shelley", books: () => books };
const books = [{ id: "1", title: "Frankenstein", genre: "NOVEL", author }];

const rootValue = {
  book({ id }) {
    const found = books.find((book) => book.id === id);
    if (!found) throw new GraphQLError(`there is no book ${id}`, { extensions: { code: "NOT_FOUND" } });
    return found;
  },
  count: () => books.length,
  addBook({ input }) {
    books.push({ id: String(books.length + 1), ...input, author });
    return books.at(-1);
  },
};

const schema = () => buildSchema(readFileSync(file, "utf8"));
createServer(createHandler({ schema, rootValue })).listen(port, host, () => console.log("listening"));
