use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::json;

use super::{FilterScope::*, *};
use crate::queues::Timing;

fn message(body: &Value, attributes: Value) -> NewMessage {
    NewMessage {
        body: body.as_str().map_or(body.to_string(), str::to_owned),
        attributes: serde_json::from_value(attributes).unwrap(),
        timing: Timing::QueueDefault,
        group_id: None,
        deduplication_id: None,
        traceparent: None,
        aws_trace_header: None,
    }
}

fn passes(policy: &Value, body: &Value) -> bool {
    let filter = Filter::parse(&policy.to_string(), Body).unwrap();
    filter.passes(&message(body, json!({})), &Candidate::default())
}

fn is_taken(policy: &Value) -> bool {
    Filter::parse(&policy.to_string(), Body).is_ok()
}

#[test]
fn each_operator_takes_what_it_should_and_only_an_absence_matches_a_missing_key() {
    for (element, taken, left) in [
        (json!("a"), json!(["a", ["b", ["a"]]]), json!(["A", "ab", 1, [], {"k": "a"}])),
        (json!(5), json!([5, 5.0]), json!(["5", 5.1])),
        (json!(true), json!([true]), json!(["true", false, 1])),
        (json!(null), json!([null]), json!(["", 0, []])),
        (json!({"prefix": "주"}), json!(["주", "주문"]), json!(["문주", 1])),
        (json!({"suffix": ".png"}), json!(["a.png"]), json!(["a.PNG", "png"])),
        (json!({"equals-ignore-case": "Ärger"}), json!(["äRGER"]), json!(["arger"])),
        (json!({"wildcard": "a*b*b"}), json!(["abb", "a-b-b-b"]), json!(["ab", "abba"])),
        (json!({"wildcard": "ab"}), json!(["ab"]), json!(["abb"])),
        (json!({"cidr": "10.0.0.0/24"}), json!(["10.0.0.255"]), json!(["10.0.1.0", "::1", "x"])),
        (json!({"cidr": "2001:db8::/32"}), json!(["2001:DB8::1"]), json!(["2001:db9::"])),
        (json!({"numeric": ["=", 3.015e2]}), json!([301.5]), json!([301, "301.5"])),
        (json!({"numeric": ["<", 0]}), json!([-1]), json!([0])),
        (json!({"numeric": [">", 0, "<=", 9]}), json!([0.001, 9]), json!([0, 9.001])),
        (json!({"anything-but": ["a", 1]}), json!(["b", 2, ["a", "b"]]), json!(["a", 1.0, ["a"]])),
        (json!({"anything-but": 0}), json!(["0", null]), json!([0, -0.0])),
        (json!({"anything-but": {"prefix": "a"}}), json!(["ba"]), json!(["ab"])),
        (json!({"anything-but": {"wildcard": "*a"}}), json!(["ab"]), json!(["ba"])),
        (json!({"exists": true}), json!([0, false, ["a"]]), json!([null, "", [], {"a": 1}])),
    ] {
        let policy = json!({"k": [element]});
        for (values, expected) in [(taken, true), (left, false)] {
            for value in values.as_array().unwrap() {
                assert_eq!(passes(&policy, &json!({"k": value})), expected, "{policy} {value}");
            }
        }
        assert!(!passes(&policy, &json!({"other": 1})), "{policy}");
    }
    let absent = json!({"a": {"b": [{"exists": false}]}});
    assert!(passes(&absent, &json!({"a": 1})) && passes(&absent, &json!({})));
    assert!(!passes(&absent, &json!({"a": {"b": 1}})));
    assert!(!passes(&absent, &json!("not JSON")) && !passes(&absent, &json!([{}])));
    assert!(passes(&json!({}), &json!("not JSON")));
}

#[test]
fn one_member_of_an_array_must_match_all_the_keys_below_it() {
    let policy = json!({"items": {"kind": ["book"], "count": [2]}});
    let (book, pen) = (json!({"kind": "book", "count": 1}), json!({"kind": "pen", "count": 2}));
    assert!(!passes(&policy, &json!({"items": [book, pen]})));
    assert!(passes(&policy, &json!({"items": [pen, [{"kind": "book", "count": [1, 2]}]]})));
    assert!(passes(&json!({"a.b.c": [1]}), &json!({"a": {"x": 1}, "a.b": {"c": 1}})));
}

#[test]
fn attributes_are_compared_by_their_types() {
    let passes = |policy: Value, attributes: &Value| {
        let filter = Filter::parse(&policy.to_string(), Attributes).unwrap();
        filter.passes(&message(&json!("x"), attributes.clone()), &Candidate::default())
    };
    let attributes = json!({
        "n": {"type": "Number.int", "value": "+010"},
        "a.b": {"value": "10"},
        "list": {"type": "String.Array", "value": r#"["x", 3, true]"#},
        "blob": {"type": "Binary", "value": "AAEC"},
    });
    assert!(passes(json!({"n": [10], "a.b": ["10"], "list": [3]}), &attributes));
    assert!(passes(json!({"blob": [{"exists": false}]}), &attributes));
    for policy in [json!({"n": ["+010"]}), json!({"a.b": [10]}), json!({"blob": ["AAEC"]})] {
        assert!(!passes(policy, &attributes));
    }
    assert!(!passes(json!({"n": [{"exists": false}]}), &json!({})));
    assert!(Filter::parse(r#"{"a": {"b": [1]}}"#, Attributes).is_err());
}

#[test]
fn what_is_not_understood_is_refused() {
    for element in [
        json!([1]),
        json!({}),
        json!({"contains": "a"}),
        json!({"prefix": "a", "suffix": "b"}),
        json!({"prefix": 1}),
        json!({"exists": "true"}),
        json!({"cidr": "10.0.0.1"}),
        json!({"wildcard": "*a*b*c*"}),
        json!({"anything-but": []}),
        json!({"anything-but": [null]}),
        json!({"anything-but": {"cidr": "10.0.0.0/8"}}),
        json!({"numeric": ["!=", 1]}),
        json!({"numeric": [">", "1"]}),
        json!({"numeric": [">", 1, "<", 1]}),
        json!({"numeric": ["<", 1, ">", 2]}),
        json!({"numeric": ["=", 1, "<", 2]}),
    ] {
        assert!(!is_taken(&json!({"k": [element]})), "{element}");
    }
    for policy in [
        json!([]),
        json!({"k": "a"}),
        json!({"k": []}),
        json!({"k": {}}),
        json!({"$or": [{"a": [1]}]}),
        json!({"$or": [{"a": [1]}, {}]}),
    ] {
        assert!(!is_taken(&policy), "{policy}");
    }
    assert!(passes(&json!({"$or": [{"prefix": "a"}, {"suffix": "b"}]}), &json!({"$or": "ax"})));
}

#[test]
fn the_limits_are_where_sns_has_them() {
    let values = |count| Value::from_iter(0..count);
    let keys = |count| Value::from_iter((0..count).map(|n: u8| (n.to_string(), json!([1]))));
    let nested = |more| json!({"a": {"b": {"c": values(4)}, "d": values(3)}, "e": values(more)});
    let either = |more| json!({"a": values(10), "$or": [{"b": values(7)}, {"c": values(more)}]});
    let stars = |count| json!({"k": vec![json!({"wildcard": "*a*"}); count]});
    let long = |bytes| json!({"k": ["x".repeat(bytes)]});
    let deep = |levels| {
        let level =
            |inner, _| json!({"a": [1], "b": [1], "c": [1], "d": [1], "$or": [inner, {"e": [1]}]});
        (0..levels).fold(json!({"e": [1]}), level)
    };
    for (within, beyond) in [
        (deep(29), deep(30)),
        (keys(5), keys(6)),
        (json!({"k": values(150)}), json!({"k": values(151)})),
        (nested(2), nested(3)),
        (either(8), either(9)),
        (stars(4), stars(5)),
        (long(262_134), long(262_135)),
    ] {
        assert!(is_taken(&within) && !is_taken(&beyond), "{:.200}", within.to_string());
    }
    assert!(Filter::parse(&r#"{"a":"#.repeat(40_000), Body).is_err());
}

const NAMES: [&str; 3] = ["a", "b", "c"];

/// Leaves are at depth two, so that a path can be spelled in two ways.
fn random_policy(random: &mut StdRng, levels: u8) -> Value {
    let mut policy = json!({});
    for _ in 0..random.random_range(1..=2) {
        let n = random.random_range(0..3);
        let elements = [json!(n), json!({"anything-but": n}), json!({"exists": n == 0})];
        let (outer, inner) = (NAMES.choose(random).unwrap(), NAMES.choose(random).unwrap());
        policy[outer][inner] = json!([elements.choose(random)]);
    }
    if levels > 0 && random.random() {
        policy["$or"] = json!([random_policy(random, levels - 1), random_policy(random, 0)]);
    }
    policy
}

fn by_definition(policy: &Value, body: &Value) -> bool {
    policy.as_object().unwrap().iter().all(|(name, value)| match (value.as_array(), &body[name]) {
        (None, inner) => by_definition(value, inner),
        (Some(branches), _) if name == "$or" => branches.iter().any(|one| by_definition(one, body)),
        (Some(elements), found) => match (&elements[0]["exists"], &elements[0]["anything-but"]) {
            (Value::Bool(exists), _) => found.is_number() == *exists,
            (_, Value::Null) => *found == elements[0],
            (_, excluded) => found.is_number() && found != excluded,
        },
    })
}

fn with_dots(nested: &Value) -> Value {
    let fields = nested.as_object().unwrap().iter().flat_map(|(outer, value)| match value {
        Value::Object(inner) => {
            inner.iter().map(|(name, value)| (format!("{outer}.{name}"), value.clone())).collect()
        }
        _ => vec![(outer.clone(), value.clone())],
    });
    fields.collect()
}

#[test]
fn a_random_policy_means_what_its_definition_says_however_paths_are_spelled() {
    let (mut random, mut verdicts) = (StdRng::seed_from_u64(1), [0, 0]);
    for _ in 0..3000 {
        let (policy, mut body) = (random_policy(&mut random, 2), json!({}));
        for _ in 0..8 {
            body[NAMES.choose(&mut random).unwrap()][NAMES.choose(&mut random).unwrap()] =
                json!(random.random_range(0..3));
        }
        if is_taken(&policy) {
            let expected = by_definition(&policy, &body);
            verdicts[usize::from(expected)] += 1;
            assert_eq!(passes(&policy, &body), expected, "{policy} {body}");
            assert_eq!(passes(&with_dots(&policy), &body), expected, "{policy} {body}");
            assert_eq!(passes(&policy, &with_dots(&body)), expected, "{policy} {body}");
        }
    }
    assert!(verdicts.iter().all(|count| *count > 300), "{verdicts:?}");
}

#[test]
fn a_wildcard_matches_as_trying_every_split_would() {
    fn by_every_split(pattern: &[u8], text: &[u8]) -> bool {
        match pattern.split_first() {
            None => text.is_empty(),
            Some((b'*', rest)) => (0..=text.len()).any(|at| by_every_split(rest, &text[at..])),
            Some((byte, rest)) => text.first() == Some(byte) && by_every_split(rest, &text[1..]),
        }
    }
    let mut random = StdRng::seed_from_u64(2);
    for _ in 0..5000 {
        let mut word = |letters: &[char]| -> String {
            (0..random.random_range(0..6)).map(|_| *letters.choose(&mut random).unwrap()).collect()
        };
        let (pattern, text) = (word(&['a', 'b', '*']), word(&['a', 'b']));
        let policy = json!({"k": [{"wildcard": pattern}]});
        if is_taken(&policy) {
            let expected = by_every_split(pattern.as_bytes(), text.as_bytes());
            assert_eq!(passes(&policy, &json!({"k": text})), expected, "{pattern} {text}");
        }
    }
}

#[test]
fn json_that_is_hard_to_hold_hides_nothing_else() {
    let deep = "[".repeat(200) + &"]".repeat(200);
    for odd in [r#""\ud83d""#, r#"{"\ud83d": 1}"#, "1e999", &deep] {
        let body = json!(format!(r#" {{"z": {odd}, "a": {{"b": [{odd}, "x"]}}}}"#));
        assert!(passes(&json!({"a": {"b": ["x"]}}), &body), "{odd}");
        assert!(!passes(&json!({"a": {"b": ["y"]}}), &body), "{odd}");
    }
    assert!(passes(&json!({"a": [{"prefix": "cut "}]}), &json!(r#"{"a": "cut \ud83d"}"#)));
    assert!(passes(&json!({"a": [{"numeric": [">", 1]}]}), &json!(r#"{"a": 1e999}"#)));
}

#[test]
fn ids_that_one_float_would_stand_for_are_told_apart() {
    let (id, next) = (1u64 << 53, (1u64 << 53) + 1);
    for element in [json!(next), json!({"numeric": ["=", next]}), json!({"anything-but": id})] {
        let policy = json!({"id": [element]});
        assert!(passes(&policy, &json!({"id": next})) && !passes(&policy, &json!({"id": id})));
        let filter = Filter::parse(&policy.to_string(), Attributes).unwrap();
        let has = |id: u64| {
            let attributes = json!({"id": {"type": "Number", "value": id.to_string()}});
            filter.passes(&message(&json!("x"), attributes), &Candidate::default())
        };
        assert!(has(next) && !has(id));
    }
}
