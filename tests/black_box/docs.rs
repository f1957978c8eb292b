//! The README and the OpenAPI document say what the server does.

use std::process::Command;

use crate::support::*;

#[tokio::test]
async fn the_readmes_quick_start_works_as_written() {
    let server = Launch::embedded().start().await;
    let readme = include_str!("../../README.md");
    let section = readme.split("\n## Quick start\n").nth(1).unwrap().split("\n## ").next().unwrap();
    let blocks = section.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
    let script = blocks.collect::<String>().replace("127.0.0.1:9010", &server.address());

    let run =
        Command::new("sh").args(["-ec", &script]).env("HOME", server.home()).output().unwrap();
    let printed = String::from_utf8(run.stdout).unwrap();
    assert!(run.status.success(), "{printed}");
    assert!(printed.contains(r#""messageBody":"주문 처리 요청""#), "{printed}");
    assert!(printed.trim_end().ends_with(r#"{"results":[{}]}"#), "{printed}");

    let tenant = &server.admin().get("/admin/tenants").await.expect(200)["tenants"][0];
    assert_eq!(tenant["name"], "backend-team");
    assert_eq!(tenant["description"], "백엔드 개발팀");
}

#[tokio::test]
async fn the_committed_openapi_document_is_the_one_served() {
    let stack = Stack::start().await;
    let served = stack.server.anonymous().get("/openapi.json").await.text;
    assert!(
        served == include_str!("../../openapi/usher.json"),
        "it has drifted: run `just openapi`"
    );

    let document: Value = serde_json::from_str(&served).unwrap();
    for reference in served.split(r##""$ref": "#"##).skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer} is not defined");
    }
}

#[tokio::test]
async fn the_docs_page_needs_nothing_from_outside() {
    let stack = Stack::start().await;
    let client = stack.server.anonymous();
    let page = client.get("/docs").await;
    assert!(page.header("content-security-policy").starts_with("default-src 'self'"));
    let links: Vec<_> = page.text.split('"').filter(|part| part.starts_with("docs/")).collect();
    assert_eq!(links.len(), 3);
    for link in links {
        client.get(&format!("/{link}")).await.expect(200);
    }
    assert_eq!(client.get("/docs/").await.header("location"), "../docs");
}
