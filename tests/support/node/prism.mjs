// Reads {description, requests} from stdin, and prints for each request what Prism finds wrong with it.
import { json } from "node:stream/consumers";
import prism from "@stoplight/prism-http";
import validator from "@stoplight/prism-http/dist/validator/index.js";
import validation from "@stoplight/prism-http/dist/validator/validators/utils.js";
import qs from "qs";

const { description, requests } = await json(process.stdin);
const operations = await prism.getHttpOperationsFromSpec(description);

// Prism reads neither nested brackets nor a name repeated in a form. qs reads both, and Prism then judges the values.
function checkNested(operation, text, schema, place) {
  const value = qs.parse(text, { depth: 32, arrayLimit: 1000, plainObjects: true });
  const errors = validation.validateAgainstSchema(structuredClone(value), schema, true, "input", place, operation.__bundled__);
  return errors.value ?? [];
}

function check({ id, method, target, headers, body }) {
  const operation = operations.find((candidate) => candidate.iid === id);
  const request = { ...operation.request };
  const [path, search = ""] = target.split("?");
  const problems = method.toLowerCase() === operation.method ? [] : [{ message: "wrong method" }];
  const template = operation.path.replace(/[.*+?^$()|[\]\\]/g, "\\$&").replace(/{[^}]+}/g, "[^/]+");
  if (!new RegExp(`^${template}$`).test(path)) return [`${path} is not ${operation.path}`];

  if (request.query?.some((parameter) => parameter.style === "deepObject")) {
    const properties = Object.fromEntries(request.query.map(({ name, schema }) => [name, { ...schema, $schema: undefined }]));
    const required = request.query.filter((parameter) => parameter.required).map(({ name }) => name);
    problems.push(...checkNested(operation, search, { properties, required, additionalProperties: false }, "query"));
    request.query = undefined;
  }
  const content = request.body?.contents?.find(({ mediaType }) => mediaType === headers["content-type"]);
  const names = [...new URLSearchParams(body).keys()];
  const isNested = names.some((name) => name.includes("[")) || new Set(names).size < names.length;
  if (content?.mediaType === "application/x-www-form-urlencoded" && isNested) {
    problems.push(...checkNested(operation, body, content.schema, "body"));
    request.body = { contents: [{ mediaType: content.mediaType }] };
  }

  const parameters = new URLSearchParams(search);
  const values = (name) => (parameters.getAll(name).length > 1 ? parameters.getAll(name) : parameters.get(name));
  const query = Object.fromEntries([...parameters.keys()].map((name) => [name, values(name)]));
  const isJson = /json/.test(headers["content-type"] ?? "");
  const element = { method: operation.method, url: { path, query }, headers, body: isJson ? JSON.parse(body) : body || undefined };
  problems.push(...(validator.validateInput({ resource: { ...operation, request }, element }).left ?? []));
  return problems.filter(({ code }) => code !== "deprecated").map(({ message }) => message);
}

console.log(JSON.stringify(requests.map(check)));
