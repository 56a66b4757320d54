//! `@ytt:ip`: addresses and networks.

use std::net::IpAddr;

use ipnet::IpNet;
use starlark::values::{Heap, Value};

use super::getter;
use crate::yaml::Diagnostic;
use crate::ytt::values::{Builtin, Record, RecordKind};

pub const FUNCTIONS: [Builtin; 2] = [
    Builtin("ip.parse_addr", |eval, args| {
        let text: &str = args.one()?;
        let parsed = text.parse().map_err(|_| Diagnostic::error(format!("invalid IP address: {text}")))?;
        Ok(address(eval.heap(), parsed))
    }),
    Builtin("ip.parse_cidr", |eval, args| {
        let (text, heap): (&str, _) = (args.one()?, eval.heap());
        let parsed: IpNet = text.parse().map_err(|_| Diagnostic::error(format!("invalid CIDR address: {text}")))?;
        let methods = [
            getter(heap, "addr", address(heap, parsed.network())),
            getter(heap, "string", heap.alloc(parsed.trunc().to_string())),
        ];
        Ok(heap.alloc((address(heap, parsed.addr()), Record::alloc(heap, RecordKind::Object("@ytt:ip.net"), methods))))
    }),
];

fn address(heap: Heap<'_>, address: IpAddr) -> Value<'_> {
    let address = address.to_canonical();
    let methods = [
        getter(heap, "is_ipv4", Value::new_bool(address.is_ipv4())),
        getter(heap, "is_ipv6", Value::new_bool(address.is_ipv6())),
        getter(heap, "string", heap.alloc(address.to_string())),
    ];
    Record::alloc(heap, RecordKind::Object("@ytt:ip.addr"), methods)
}
