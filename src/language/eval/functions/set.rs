//! The functions for sets.

use super::{Args, Builtin, CallError, CallResult, Param};
use crate::language::value::{Items, Type, Value, ValueSet, limits, unify};

const SETS: &[Param] = &[Param::set("set"), Param::set("others").variadic()];

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::pure("tm_setintersection", SETS, "The elements that are in all of the sets.", |args| {
        filter_first(args, |other, item| other.contains(item))
    }),
    Builtin::pure(
        "tm_setproduct",
        &[Param::any("first"), Param::any("second"), Param::any("others").variadic()],
        "Every combination of one element from each argument: a set if any of them is one, else a list.",
        product,
    ),
    Builtin::pure(
        "tm_setsubtract",
        &[Param::set("set"), Param::set("other")],
        "The elements of `set` that are not in `other`.",
        |args| filter_first(args, |other, item| !other.contains(item)),
    ),
    Builtin::pure("tm_setunion", SETS, "The elements that are in any of the sets.", |args| {
        let (element, sets) = with_common_type(args)?;
        limits::check_count(sets.iter().map(|set| set.len()).sum())?;
        Ok(Value::set(element, sets.iter().flat_map(|set| set.iter().cloned()).collect()))
    }),
];

/// Converts all arguments to sets of one element type. Returns that type and the sets.
fn with_common_type(args: &Args) -> CallResult<(Type, Vec<Items>)> {
    let sets = args.iter().filter_map(Value::as_items);
    let types: Vec<&Type> = sets
        .filter(|set| !set.is_empty() || *set.element_type() != Type::Dynamic)
        .map(Items::element_type)
        .collect();
    let element = if types.is_empty() { Some(Type::Dynamic) } else { unify(types) };
    let want = Type::set(element.ok_or("the elements of the sets have no type in common")?);
    let sets =
        (0..args.len()).map(|index| args.converted_items(index, &want)).collect::<CallResult<Vec<_>>>()?;
    // Conversion leaves alone the parts of the type that unification could not settle.
    let element = sets[0].element_type().clone();
    if sets.iter().any(|set| *set.element_type() != element) {
        return Err("the elements of the sets have no type in common".into());
    }
    Ok((element, sets))
}

/// The elements of the first set that `keep` accepts against every other set.
fn filter_first(args: &Args, keep: fn(&ValueSet, &Value) -> bool) -> CallResult {
    let (element, sets) = with_common_type(args)?;
    let others: Vec<ValueSet> = sets[1..].iter().map(|set| ValueSet::of(set)).collect();
    let kept = sets[0].iter().filter(|item| others.iter().all(|other| keep(other, item)));
    Ok(Value::set(element, kept.cloned().collect()))
}

/// Implements `tm_setproduct`.
fn product(args: &Args) -> CallResult {
    let types = (0..args.len()).map(|index| factor_type(args, index)).collect::<CallResult<Vec<_>>>()?;
    let count = args.iter().filter_map(Value::element_count).fold(1, usize::saturating_mul);
    let mut rows = Vec::new();
    if count > 0 {
        let factors = (types.iter().enumerate())
            .map(|(index, ty)| {
                Ok(args.items(index)?.iter().map(|item| item.convert(ty)).collect::<Result<_, _>>()?)
            })
            .collect::<CallResult<Vec<Vec<Value>>>>()?;
        let average_weight =
            |factor: &Vec<Value>| factor.iter().map(Value::weight).sum::<usize>() / factor.len();
        let row_weight = limits::ELEMENT_WEIGHT + factors.iter().map(average_weight).sum::<usize>();
        limits::check_weight(count.saturating_mul(row_weight))?;
        rows = (0..count).map(|number| combination(&factors, number)).collect();
    }
    let list = Value::list_of_alike(rows, &Type::Tuple(types.into()))?;
    Ok(match &list {
        Value::List(rows) if args.iter().any(|arg| matches!(arg, Value::Set(_))) => {
            Value::set(rows.element_type().clone(), rows.to_vec())
        }
        _ => list,
    })
}

/// The element type of the argument at `index`. For a tuple, it is the type that all elements convert to.
fn factor_type(args: &Args, index: usize) -> CallResult<Type> {
    match &args[index] {
        Value::Tuple(items) if !items.is_empty() => unify(args[index].ty().members())
            .ok_or_else(|| CallError::at(index, "the elements have no type in common")),
        _ => Ok(args.items(index)?.element_type().clone()),
    }
}

/// The combination with the index `number`: one element of each factor, with the last factor changing fastest.
fn combination(factors: &[Vec<Value>], mut number: usize) -> Value {
    let mut row = Vec::with_capacity(factors.len());
    for factor in factors.iter().rev() {
        row.push(factor[number % factor.len()].clone());
        number /= factor.len();
    }
    row.reverse();
    Value::tuple(row)
}

#[cfg(test)]
mod tests {
    use super::super::testing::check;

    #[test]
    fn sets_are_brought_to_one_type() {
        check("tm_setunion", r#"[[10, 9], ["a"], []]"#, r#"["10","9","a"]"#);
        check("tm_setintersection", r#"[[1, 2], ["2", "3"]]"#, r#"["2"]"#);
        check("tm_setsubtract", "[[3, 1, 2], [2]]", "[1,3]");
        check("tm_setunion", "[[1], [true]]", "error: no type in common");
    }

    #[test]
    fn a_product_keeps_the_order_of_lists_and_is_bounded() {
        check(
            "tm_setproduct",
            r#"[["b", 1], [true, false]]"#,
            r#"[["b",true],["b",false],["1",true],["1",false]]"#,
        );
        check("tm_setproduct", &format!("[{}]", ["[1, 2, 3]"; 50].join(",")), "fatal: too large");
    }
}
