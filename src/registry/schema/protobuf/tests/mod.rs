mod compatibility;
mod descriptors;
mod invalid;
mod printing;
mod records;

use super::*;

fn proto3(body: &str) -> ProtobufSchema {
    with_imports(body, &[]).unwrap()
}

fn proto2(body: &str) -> ProtobufSchema {
    ProtobufSchema::parse(&format!("syntax = 'proto2'; {body}"), &[]).unwrap()
}

/// Parses proto3 declarations, with references given as paths and proto3 declarations.
fn with_imports(body: &str, imports: &[(&str, &str)]) -> Result<ProtobufSchema, InvalidSchema> {
    let text = |body| format!("syntax = 'proto3';\n{body}");
    let imports: Vec<_> =
        imports.iter().map(|(name, body)| Import { name: (*name).into(), text: text(body).into() }).collect();
    ProtobufSchema::parse(&text(&body), &imports)
}
