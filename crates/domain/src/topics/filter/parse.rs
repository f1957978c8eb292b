//! Reads a policy, within SNS's limits. Those also bound the work of trying it on a message.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{
    Filter, FilterScope, Key,
    condition::{Condition, OPERATORS},
};
use crate::{
    Error, Result,
    limits::sns::{
        FILTER_BYTES, FILTER_COMPLEXITY, FILTER_CONDITIONS, FILTER_KEYS, WILDCARD_POINTS,
    },
};

/// Keys that must all match.
#[derive(Clone)]
struct Alternative {
    keys: Vec<Arc<Key>>,
    /// The product, over its keys, of their depths and their numbers of conditions.
    complexity: usize,
}

struct Parser {
    scope: FilterScope,
    wildcard_points: usize,
}

impl Filter {
    pub fn parse(policy: &str, scope: FilterScope) -> Result<Self> {
        if policy.len() > FILTER_BYTES {
            return Err(Error::invalid(format!("a policy may be {FILTER_BYTES} bytes")));
        }
        let fields = serde_json::from_str(policy)
            .map_err(|error| Error::invalid(format!("must be a JSON object: {error}")))?;
        let alternatives = Parser { scope, wildcard_points: 0 }.policy(&fields, &[]);
        let alternatives = alternatives.map_err(Error::invalid)?;
        let filter =
            Self { scope, alternatives: alternatives.into_iter().map(|one| one.keys).collect() };
        if filter.cost() > FILTER_CONDITIONS {
            return Err(Error::invalid(format!(
                "Filter policy is too complex: with each $or multiplied out, it may have {FILTER_CONDITIONS} values"
            )));
        }
        Ok(filter)
    }
}

impl Parser {
    /// The whole policy, or one branch of an `$or`.
    fn policy(
        &mut self,
        fields: &Map<String, Value>,
        path: &[&str],
    ) -> Result<Vec<Alternative>, String> {
        if fields.len() > FILTER_KEYS {
            return Err(format!("Filter policy can not have more than {FILTER_KEYS} keys"));
        }
        self.object(fields, path)
    }

    fn object(
        &mut self,
        fields: &Map<String, Value>,
        path: &[&str],
    ) -> Result<Vec<Alternative>, String> {
        let mut all = vec![Alternative { keys: Vec::new(), complexity: 1 }];
        for (name, value) in fields {
            let own = match branches(name, value) {
                Some(branches) => self.either(branches, path)?,
                None => self.field(value, &[path, &[name]].concat())?,
            };
            check_complexity(complexity(&all).saturating_mul(complexity(&own)))?;
            all = all.iter().flat_map(|left| own.iter().map(|right| left.and(right))).collect();
        }
        Ok(all)
    }

    fn either(
        &mut self,
        branches: Vec<&Map<String, Value>>,
        path: &[&str],
    ) -> Result<Vec<Alternative>, String> {
        let mut all = Vec::new();
        for branch in branches {
            if branch.is_empty() {
                return Err("a branch of $or must not be empty".into());
            }
            all.extend(self.policy(branch, path)?);
            check_complexity(complexity(&all))?;
        }
        Ok(all)
    }

    fn field(&mut self, value: &Value, path: &[&str]) -> Result<Vec<Alternative>, String> {
        let at = |rule: &str| format!("'{:.64}': {rule}", path.join("."));
        match value {
            Value::Object(_) if self.scope == FilterScope::Attributes => {
                Err(at("a policy on attributes must not be nested; give it the body as its scope"))
            }
            Value::Object(fields) if !fields.is_empty() => self.object(fields, path),
            Value::Array(elements) if !elements.is_empty() => {
                let complexity = elements.len() * path.len();
                check_complexity(complexity)?;
                let conditions: Result<Vec<_>, _> = elements.iter().map(Condition::parse).collect();
                let conditions = conditions.map_err(|rule| at(&rule))?;
                self.count_wildcards(&conditions)?;
                let key = Key { path: path.join("."), conditions };
                Ok(vec![Alternative { keys: vec![Arc::new(key)], complexity }])
            }
            Value::Object(_) | Value::Array(_) => Err(at("must not be empty")),
            _ => Err(at("must be an array of the values that match")),
        }
    }

    fn count_wildcards(&mut self, conditions: &[Condition]) -> Result<(), String> {
        let points = Vec::from_iter(conditions.iter().filter_map(Condition::wildcard_points));
        self.wildcard_points += points.len() * points.iter().sum::<usize>();
        if self.wildcard_points > WILDCARD_POINTS {
            return Err(format!("its wildcards count as over {WILDCARD_POINTS} points"));
        }
        Ok(())
    }
}

impl Alternative {
    fn and(&self, other: &Self) -> Self {
        let keys = [&self.keys[..], &other.keys].concat();
        Self { keys, complexity: self.complexity * other.complexity }
    }
}

/// `$or` is an ordinary key unless it has two or more objects, none of which is a condition.
fn branches<'a>(name: &str, value: &'a Value) -> Option<Vec<&'a Map<String, Value>>> {
    let elements = value.as_array().filter(|elements| name == "$or" && elements.len() > 1)?;
    let is_policy =
        |fields: &&Map<String, Value>| !OPERATORS.iter().any(|name| fields.contains_key(*name));
    elements.iter().map(|element| element.as_object().filter(is_policy)).collect()
}

fn complexity(alternatives: &[Alternative]) -> usize {
    alternatives.iter().map(|one| one.complexity).sum()
}

fn check_complexity(complexity: usize) -> Result<(), String> {
    if complexity > FILTER_COMPLEXITY {
        return Err(format!(
            "Filter policy is too complex: it may have {FILTER_COMPLEXITY} combinations of values"
        ));
    }
    Ok(())
}
