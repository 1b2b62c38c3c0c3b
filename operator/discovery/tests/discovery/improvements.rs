//! What makes a tool usable in real clients.

use countersign_contract::{Binding, CurationError};
use serde_json::{Map, Value, json};

use crate::support::{
    accepts, arguments, as_first_read, component, content, http, only, openapi, posting, read,
    snapshot,
};

fn querying(names: &[&str]) -> Value {
    let parameter = |name| json!({"name": name, "in": "query", "schema": {"type": "string"}});
    let parameters: Value = names.iter().map(parameter).collect();
    openapi(
        json!({"/things": {"get": {"operationId": "find", "parameters": parameters}}}),
        json!({}),
    )
}

#[test]
fn an_unsafe_name_is_replaced_for_the_agent_and_kept_on_the_wire() {
    let operation =
        only(&querying(&["$filter", "page[size]", "ids[]", "Created<", "$.xgafv", "a.b"]));
    let sent: Vec<_> =
        http(&operation).parameters.into_iter().map(|p| [p.argument, p.name]).collect();
    assert_eq!(
        json!(sent),
        json!([
            ["Created_lt", "Created<"],
            ["a.b", "a.b"],
            ["filter", "$filter"],
            ["ids", "ids[]"],
            ["page_size", "page[size]"],
            ["xgafv", "$.xgafv"]
        ])
    );
    assert!(arguments(&operation.input_schema()).iter().eq(sent.iter().map(|[safe, _]| safe)));
}

#[test]
fn a_safe_name_is_never_taken_from_the_argument_that_has_it() {
    let operation = only(&querying(&["ids", "ids[]", "名前"]));
    let sent: Vec<_> =
        http(&operation).parameters.into_iter().map(|p| [p.argument, p.name]).collect();
    assert_eq!(sent[1], ["ids", "ids"]);
    assert!(sent[2][0].starts_with("ids_") && sent[2][1] == "ids[]", "{sent:?}");
    let input = operation.input_schema().to_value();
    assert_eq!(input["properties"][&sent[0][0]]["description"], "Its full name is `名前`.");
}

#[test]
fn a_rule_across_fields_follows_them_to_their_safe_names() {
    let body = json!({
        "properties": {"@id": {}, "@url": {}, "in": {"required": ["@id"]}},
        "oneOf": [{"required": ["@id"]}, {"required": ["@url"]}],
        "dependentRequired": {"in": ["@url"]},
    });
    let input = posting(body, json!({})).input_schema();
    assert!(
        accepts(&input, json!({"id": 1})) && accepts(&input, json!({"url": 1, "in": {"@id": 1}}))
    );
    for refused in [json!({}), json!({"id": 1, "url": 1}), json!({"id": 1, "in": {"@id": 1}})] {
        assert!(!accepts(&input, refused));
    }
}

#[test]
fn mcp_and_graphql_arguments_get_safe_names_too() {
    let schema = json!({"type": "object", "properties": {"$top": {}}, "required": ["$top"]});
    let tool = only(&json!({"tools": [{"name": "find", "inputSchema": schema}]}));
    let Ok(Binding::Mcp(binding)) = tool.binding() else { panic!("not an MCP tool") };
    assert_eq!(json!(binding.upstream_names), json!({"top": "$top"}));
    assert!(accepts(&tool.input_schema(), json!({"top": 1})));

    let long = "a".repeat(70);
    let tool =
        snapshot(&read(format!("type Query {{ f({long}: Int): Int }}")), "f", json!({})).unwrap();
    let Binding::Graphql(binding) = tool.binding else { panic!("not a GraphQL tool") };
    let safe = arguments(&tool.input_schema).remove(0);
    assert!(safe.len() <= 64);
    assert_eq!(binding.head, format!("query(${safe}: Int) {{ f({long}: ${safe})"));
}

#[test]
fn a_capability_may_name_an_argument_either_way_and_only_once() {
    let catalog = read(querying(&["$filter", "$top"]).to_string());
    let curated = |filter: &str, top: &str| {
        let rules = json!({filter: {"value": "mine"}, top: {"hidden": true}});
        let url = format!("https://shop.example/{{params.{filter}}}");
        snapshot(&catalog, "find", json!({"arguments": rules, "webUrl": url}))
    };
    let tool = curated("$filter", "$top").unwrap();
    assert_eq!(tool, curated("filter", "top").unwrap());
    assert!(tool.pins.keys().eq(["filter"]) && arguments(&tool.input_schema).is_empty());
    assert_eq!(curated("$filter", "filter"), Err(CurationError::RepeatedArgument("filter".into())));
}

#[test]
fn html_is_taken_out_of_prose_and_left_in_data() {
    let field = json!({"description": "The <b>name</b>", "default": {"description": "<b>x</b>"}});
    let body = content(json!({"properties": {"name": field}}));
    let post = json!({
        "description": r#"<p>With <a href="/v1/accounts">Connect</a>.</p>"#,
        "requestBody": body, "responses": {"200": body},
    });
    let operation = only(&openapi(json!({"/things": {"post": post}}), json!({})));
    assert_eq!(operation.description, "With Connect.");
    for schema in [operation.input_schema(), operation.output_schema().unwrap()] {
        let expected = json!({"description": "The name", "default": field["default"]});
        assert_eq!(schema.to_value()["properties"]["name"], expected);
    }
}

#[test]
fn a_description_loses_the_paths_of_its_api_and_no_others() {
    let text = "Was `/v1/orders/:id/lines`, at https://shop.example/v1/orders. POST /build reads \
                /build and /etc/orders; see https://docs.example/orders.";
    let paths = json!({"/orders/{id}": {"get": {"description": text}}, "/build": {"post": {}}});
    let mut document = openapi(paths, json!({}));
    document["servers"] = json!([{"url": "/v1"}]);
    let catalog = read(document.to_string());
    assert_eq!(
        catalog.by_name("get_orders_id").unwrap().description,
        "Was `[…]`, at […]. […] reads /build and /etc/orders; see https://docs.example/orders."
    );
    assert_eq!(as_first_read(&catalog, "get_orders_id", json!({})).description, text);
}

#[test]
fn a_body_is_open_only_where_the_description_says_so() {
    let with = |more: Value| {
        let base = json!({"properties": {"name": {"type": "string"}, "id": {"readOnly": true}}});
        posting(json!({"allOf": [base, more]}), json!({}))
    };
    let opens = |more| {
        let operation = with(more);
        let is_open = http(&operation).body.unwrap().open.is_some();
        assert_eq!(accepts(&operation.input_schema(), json!({"name": "a", "more": 1})), is_open);
        is_open
    };
    assert!(
        opens(json!({"additionalProperties": true})) && opens(json!({"additionalProperties": {}}))
    );
    assert!(!opens(json!({"type": "object"})) && !opens(json!({"additionalProperties": false})));
    assert!(!opens(
        json!({"additionalProperties": true, "patternProperties": {"^m": {"type": "null"}}})
    ));

    let typed = with(json!({"additionalProperties": {"type": "integer"}}));
    assert!(accepts(&typed.input_schema(), json!({"more": 1})));
    assert!(!accepts(&typed.input_schema(), json!({"more": "text"})));
    assert!(http(&typed).body.unwrap().open.unwrap().withheld.iter().eq(["id"]));
}

#[test]
fn the_extra_fields_of_an_open_body_are_checked_at_any_depth() {
    let tree = json!({"properties": {"size": {"type": "integer"}, "child": component("Tree")}});
    let list = json!({"properties": {"text": {"type": "string"}, "child": component("List")}});
    let body = json!({"properties": {"child": component("List")}, "additionalProperties": component("Tree")});
    let input = posting(body, json!({"Tree": tree, "List": list})).input_schema();
    let deep = |leaf: Value| json!({"child": {"child": leaf}});
    assert!(accepts(&input, json!({"oak": deep(json!({"size": 1, "text": 1}))})));
    assert!(!accepts(&input, json!({"oak": deep(json!({"size": "tall"}))})));
    assert!(!accepts(&input, deep(json!({"text": 1}))));
}

#[test]
fn an_argument_that_is_hidden_from_an_open_body_is_withheld() {
    let body =
        content(json!({"properties": {"name": {}, "$admin": {}}, "additionalProperties": true}));
    let catalog =
        read(openapi(json!({"/a": {"post": {"requestBody": body}}}), json!({})).to_string());
    let tool =
        snapshot(&catalog, "post_a", json!({"arguments": {"$admin": {"hidden": true}}})).unwrap();
    let body = &json!(tool.binding)["http"]["body"];
    assert_eq!(body["open"]["withheld"], json!(["admin"]));
    assert_eq!(body["fields"][0], json!({"argument": "admin", "name": "$admin"}));
}

#[test]
fn the_headers_of_successful_replies_are_kept() {
    let responses =
        json!({"200": {"headers": {"X-Total": {}}}, "429": {"headers": {"X-Wait": {}}}});
    let operation = only(&openapi(json!({"/a": {"get": {"responses": responses}}}), json!({})));
    assert!(http(&operation).reply_headers.iter().eq(["x-total"]));
}

#[test]
fn an_xml_body_is_outlined() {
    let pet = json!({"required": ["title"], "xml": {"namespace": "urn:pets"}, "properties": {
        "id": {"type": "integer", "xml": {"attribute": true}},
        "title": {"type": "string"},
        "made": {"type": "string", "readOnly": true},
        "parent": component("Pet"),
        "photos": {"type": "array", "items": {"format": "uri"}},
        "tags": {"type": "array", "xml": {"wrapped": true}, "items": {"enum": ["a", "b"], "xml": {"name": "tag"}}},
    }});
    let body = json!({"content": {"application/xml": {"schema": component("Pet")}}});
    let operation =
        only(&openapi(json!({"/a": {"post": {"requestBody": body}}}), json!({"Pet": pet})));
    let expected = r#"An XML document of this shape:

```xml
<Pet xmlns="urn:pets" id="integer">
  <parent xmlns="urn:pets">…</parent>
  <photos>uri</photos> <!-- repeats -->
  <tags>
    <tag>a|b</tag> <!-- repeats -->
  </tags>
  <title>string</title> <!-- required -->
</Pet>
```"#;
    assert_eq!(operation.input_schema().to_value()["properties"]["body"]["description"], expected);
}

#[test]
fn keys_that_are_described_as_numbers_can_be_sent() {
    let map = |keys: Value| json!({"type": "object", "propertyNames": keys});
    let fields = json!({"listed": map(component("Level")), "any": map(json!({"type": "integer"}))});
    let level = json!({"Level": {"type": "integer", "enum": [1, 2]}});
    let input = posting(json!({"properties": fields}), level).input_schema();
    assert!(accepts(&input, json!({"listed": {"1": 0}, "any": {"-7": 0}})));
    assert!(
        !accepts(&input, json!({"listed": {"3": 0}})) && !accepts(&input, json!({"any": {"a": 0}}))
    );
}

const SDL: &str = r#"
scalar DateTime
type Query { find("From when" since: DateTime, until: [DateTime!]): [Found!]! }
union Found = Bug | Note
type Bug { label: String!, at: DateTime }
type Note { label: String }
"#;

#[test]
fn a_custom_scalar_says_its_name() {
    let tool = snapshot(&read(SDL), "find", json!({})).unwrap();
    let input = &tool.input_schema.to_value()["properties"];
    assert_eq!(input["since"]["description"], "From when\n\nA value of the type DateTime.");
    assert_eq!(input["until"]["items"]["description"], "A value of the type DateTime.");
    let output = tool.output_schema.unwrap().to_value();
    assert_eq!(output["items"]["properties"]["at"], json!({"title": "DateTime"}));
}

#[test]
fn a_field_on_which_members_disagree_is_selected_under_aliases() {
    let schema = apollo_compiler::Schema::parse_and_validate(SDL, "schema").unwrap();
    let selection = |curation| {
        let tool = snapshot(&read(SDL), "find", curation).unwrap();
        let Binding::Graphql(binding) = tool.binding else { panic!("not a GraphQL tool") };
        apollo_compiler::ExecutableDocument::parse_and_validate(
            &schema,
            binding.document(),
            "call",
        )
        .expect("a valid call");
        (binding.selection, json!(tool.response_fields))
    };
    assert_eq!(
        selection(json!({})).0,
        "{ __typename ... on Bug { at label_Bug: label } ... on Note { label_Note: label } }"
    );
    let asking = |field| selection(json!({"response": {"fields": [field]}}));
    assert_eq!(asking("label").1, json!(["label_Bug", "label_Note"]));
    assert_eq!(asking("label_Note").0, "{ ... on Note { label_Note: label } }");
}

#[test]
fn a_long_name_gets_a_short_one_that_no_other_operation_has() {
    let ids = [
        "actions/list-selected-repositories-enabled-github-actions-organization",
        "deleteTheConfigurationOfAnEnvironmentForTheProjectById",
        "deleteConfigOfAnEnvForTheProjectById",
        "list",
    ];
    let path = |(at, id)| (format!("/{at}"), json!({"get": {"operationId": id}}));
    let paths: Map<_, _> = ids.iter().enumerate().map(path).collect();
    let catalog = read(openapi(paths.into(), json!({})).to_string());
    let short = |at| catalog.by_key(&format!("GET /{at}")).unwrap().short_name.clone();
    assert_eq!(short(0).unwrap(), "actions_list_selected_repos_enabled_github_org");
    assert!(short(1).unwrap().len() <= 48 && catalog.by_name(&short(1).unwrap()).is_none());
    assert_eq!((short(2), short(3)), (None, None));
}
