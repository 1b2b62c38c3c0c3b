use apollo_compiler::request::coerce_variable_values;
use apollo_compiler::{ExecutableDocument, Schema, introspection};
use countersign_contract::{Binding, Risk};
use serde_json::{Value, json};

use crate::support::{accepts, read, refusal, snapshot};

const SDL: &str = r#"
type Query {
  "Finds a book"
  book(id: ID!, lang: Lang! = EN): Book
  books(filter: Filter): BookConnection!
  search(text: String!): [Result!]!
  count: Int
}
type Mutation { archiveBook(id: ID!): Boolean }
enum Lang { EN DE }
input Filter { pages: Int, not: Filter, tags: [String!] }
type Book {
  id: ID!
  name: String!
  isbn: String @deprecated
  author: Author
  page(number: Int!): String
}
type Author { id: ID!, name: String, books(first: Int): BookConnection, best: Book }
type BookConnection { nodes: [Book], total: Int }
union Result = Book | Author
"#;

/// The document that a tool sends, once the schema has found it valid.
fn document(name: &str, curation: Value) -> String {
    let tool = snapshot(&read(SDL), name, curation).expect("a tool");
    let Binding::Graphql(binding) = tool.binding else { panic!("not a GraphQL tool") };
    let schema = Schema::parse_and_validate(SDL, "schema").expect("a valid schema");
    ExecutableDocument::parse_and_validate(&schema, binding.document(), "call")
        .expect("a valid call");
    binding.document()
}

#[test]
fn the_default_selection_leaves_out_cycles_pages_and_deprecated_fields() {
    assert_eq!(
        document("book", json!({})),
        "query($id: ID!, $lang: Lang) { book(id: $id, lang: $lang) { author { id name } id name } }"
    );
    assert!(
        document("books", json!({})).ends_with("{ nodes { author { id name } id name } total } }")
    );
    assert_eq!(document("count", json!({})), "query { count  }");
}

#[test]
fn a_union_selects_what_its_members_agree_on() {
    let document = document("search", json!({}));
    assert!(
        document.contains("__typename ... on Author { best {")
            && document.contains("... on Book { author {"),
        "{document}"
    );
}

#[test]
fn response_fields_replace_the_selection_set_and_may_reach_past_it() {
    let curation = json!({"response": {"fields": ["isbn", "author.best.name"]}});
    assert!(document("book", curation.clone()).ends_with("{ author { best { name } } isbn } }"));
    let output = snapshot(&read(SDL), "book", curation).unwrap().output_schema.unwrap();
    assert_eq!(output.to_value()["properties"]["isbn"], json!({"type": ["null", "string"]}));
    for field in ["page", "name.first", "id } evil {"] {
        assert!(snapshot(&read(SDL), "book", json!({"response": {"fields": [field]}})).is_err());
    }
}

#[test]
fn arguments_follow_their_types_at_any_depth() {
    let catalog = read(SDL);
    let input = |name| catalog.by_name(name).unwrap().input_schema();
    assert!(accepts(&input("books"), json!({"filter": {"not": {"not": {"pages": null}}}})));
    assert!(!accepts(&input("books"), json!({"filter": {"not": {"not": {"tags": [null]}}}})));
    assert!(accepts(&input("book"), json!({"id": "1"})));
    assert!(!accepts(&input("book"), json!({"id": "1", "lang": "FR"})));
    let risks = ["book", "archive_book"].map(|name| catalog.by_name(name).unwrap().risk);
    assert_eq!(risks, [Risk::Read, Risk::Destructive]);
}

#[test]
fn introspection_gives_the_same_catalog_as_the_sdl() {
    let schema = Schema::parse_and_validate(SDL, "schema").unwrap();
    let query = include_str!("../../src/graphql/introspection.graphql");
    let query = ExecutableDocument::parse_and_validate(&schema, query, "query").unwrap();
    let operation = query.operations.get(None).unwrap();
    let variables = coerce_variable_values(&schema, operation, &Default::default()).unwrap();
    let implementers = schema.implementers_map();
    let result =
        introspection::partial_execute(&schema, &implementers, &query, operation, &variables);
    assert_eq!(read(serde_json::to_vec(&result.unwrap()).unwrap()), read(SDL));
}

#[test]
fn an_undefined_type_costs_its_operation_and_a_syntax_error_the_schema() {
    let catalog = read("type Query { a: Int, b(x: Gone): Int, c: Lost }");
    let why: Vec<_> = catalog.operations().iter().map(|o| o.unsupported().unwrap_or("")).collect();
    assert!(
        why[0].is_empty() && why[1].contains("type Gone,") && why[2].contains("type Lost,"),
        "{why:?}"
    );
    assert!(refusal("type Query {\n  a: Int\n").contains("not valid GraphQL"));
}

#[test]
fn no_operation_is_lost_from_a_schema_that_was_put_together_from_modules() {
    let catalog =
        read("type Query { a: Int } type Query { b: Int } extend type Mutation { c: Int }");
    let keys: Vec<_> = catalog.operations().iter().map(|operation| &*operation.key).collect();
    assert_eq!(keys, ["query a", "query b", "mutation c"]);
}

#[test]
fn a_group_of_mutations_is_unsupported_as_its_selection_would_run_them() {
    let catalog = read(
        "type Mutation { users: UserMutation, add: AddMutation }
         type UserMutation { purgeAll: Int, rename(to: String): Int }
         type AddMutation { ok: Boolean }",
    );
    let usable = ["users", "add"].map(|name| catalog.by_name(name).unwrap().binding.is_ok());
    assert_eq!(usable, [false, true]);
}
