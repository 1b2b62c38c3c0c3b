//! Finds capabilities by what an agent wants done.
//!
//! BM25F over names, prose and arguments; a thesaurus that widens each word of the query; the
//! query's verb, matched against what each operation does; and a preference for short, central
//! operations. It needs nothing but the package.

mod document;
mod index;
mod lexicon;
mod rank;
mod text;

pub use document::Document;
pub use index::Index;
pub use text::{prose, split_summary, words};

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const TOOLS: [(&str, &str, &str, &str); 6] = [
        ("create_issue", "POST", "/issues", "Create an issue"),
        ("create_issue_reaction", "POST", "/issues/{id}/reactions", "Create an issue reaction"),
        ("delete_issue", "DELETE", "/issues/{id}", "Delete an issue"),
        ("list_issues", "GET", "/issues", "List issues"),
        ("post_invoiceitems", "POST", "/invoiceitems", ""),
        ("post_refunds", "POST", "/refunds", "<p>Create a refund.</p>"),
    ];

    fn best(query: &str) -> Option<&'static str> {
        let index = Index::new(TOOLS.iter().map(|(name, method, path, description)| {
            let tool = json!({
                "name": name, "source": "shop", "description": description, "pack": "shop",
                "inputSchema": {"properties": {"any": true}}, "requiresUserIdentity": false,
                "risk": if *method == "GET" { "read" } else { "write" }, "root": false,
                "binding": {"http": {"method": method, "basePath": "", "path": path, "parameters": []}},
            });
            Document::of_tool(&serde_json::from_str(&tool.to_string()).unwrap(), "")
        }));
        index.search(query).first().map(|(place, _)| TOOLS[*place].0)
    }

    #[test]
    fn the_verb_chooses_among_operations_on_one_thing() {
        assert_eq!(best("report a bug"), Some("create_issue"));
        assert_eq!(best("which tickets are there"), Some("list_issues"));
        assert_eq!(best("get rid of a ticket"), Some("delete_issue"));
    }

    #[test]
    fn phrases_and_compounds_are_found_in_other_words() {
        assert_eq!(best("give them their money back"), Some("post_refunds"));
        assert_eq!(best("invoice item"), Some("post_invoiceitems"));
    }

    #[test]
    fn a_query_about_nothing_in_the_catalog_finds_nothing() {
        for query in ["", "the of", "zebra", "日本語"] {
            assert_eq!(best(query), None, "{query}");
        }
    }
}
