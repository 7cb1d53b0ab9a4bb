//! Tests the rules of values: arithmetic, normalization, conversion, unification and the limits.

use super::*;

fn number(text: &str) -> Number {
    Number::parse(text).unwrap()
}

fn numbers(values: &[i64]) -> Vec<Value> {
    values.iter().map(|&value| value.into()).collect()
}

#[test]
fn a_value_is_three_words() {
    assert_eq!(size_of::<Value>(), 3 * size_of::<usize>());
}

#[test]
fn arithmetic_keeps_the_precision_of_its_operands() {
    assert_eq!(number("0.1").add(&number("0.2")).unwrap().to_string(), "0.3");
    assert_eq!(Number::from(2).div(&3.into()).unwrap().to_string(), "0.6666666666666666667");
    assert_eq!(number("1.1").mul(&number("1.1")).unwrap().to_string().len(), 156);
    assert_eq!(number("4294967296").mul(&number("4294967296")).unwrap().to_string(), "18446744073709551616");
    assert_eq!(Number::from_f64(2f64.powi(60)).unwrap().to_string(), "1152921504606847000");
}

#[test]
fn zero_and_infinity_have_signs() {
    assert_eq!(number("0").neg().to_string(), "-0");
    assert_eq!(number("0").mul(&number("-1")).unwrap().to_string(), "-0");
    assert_eq!(number("-1").div(&number("0")).unwrap().to_string(), "-Inf");
    assert_eq!(number("5").rem(&number("0")).unwrap().to_string(), "5");
    assert_eq!(number("-5.5").rem(&number("2")).unwrap().to_string(), "-1.5");
    assert!(number("0").div(&number("0")).is_err());
    assert_eq!(number("-0"), number("0"));
}

#[test]
fn a_huge_exponent_is_refused_at_once() {
    for text in ["1e999999999", "1e-999999999", "1e40000"] {
        assert!(Number::parse(text).unwrap_err().fatal, "{text}");
    }
    assert_eq!(number("1e400").to_string().len(), 401);
}

#[test]
fn floats_survive_the_round_trip_and_divide_as_the_hardware_does() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let any = f64::from_bits(random.u64(..) >> random.u32(..16));
        if any.is_finite() {
            assert_eq!(Number::from_f64(any).unwrap().to_f64(), any);
        }
        let a = random.f64() * 1e6 - 5e5;
        let b = random.f64() + 0.001;
        let left = Number::from_f64(a).unwrap();
        let right = Number::from_f64(b).unwrap();
        assert_eq!(left.div(&right).unwrap().to_f64(), a / b);
        assert_eq!(left.sub(&right).unwrap().to_f64(), a - b);
        assert_eq!(left.to_string().parse::<f64>().unwrap(), a);
        assert_eq!(left.format(Notation::Fixed, Some(3)), format!("{a:.3}"));
    }
}

#[test]
fn strings_and_keys_are_normalized() {
    assert_eq!(Value::string("e\u{301}"), Value::string("\u{e9}"));
    let object = Value::object([("\u{e9}", true.into()), ("a", Value::NULL), ("e\u{301}", false.into())]);
    assert_eq!(object.to_json().unwrap(), "{\"a\":null,\"\u{e9}\":false}");
}

#[test]
fn a_tuple_converts_to_a_collection_of_its_most_general_type() {
    let mixed = Value::tuple(vec![10i64.into(), "9".into(), true.into(), Value::NULL, "10".into()]);
    let set = mixed.convert(&Type::set(Type::Dynamic)).unwrap();
    assert_eq!(set.ty(), Type::set(Type::String));
    assert_eq!(set.to_json().unwrap(), r#"["10","9","true",null]"#);
    assert!(Value::tuple(vec![1i64.into(), true.into()]).convert(&Type::list(Type::Dynamic)).is_err());
}

#[test]
fn structures_of_different_shapes_unify_to_collections() {
    let short = Value::tuple(numbers(&[1]));
    let long = Value::tuple(vec!["a".into(), "b".into()]);
    assert_eq!(unify([&short.ty(), &long.ty()]), Some(Type::list(Type::String)));
    let a = Value::object([("a", 1i64.into())]);
    let b = Value::object([("b", 2i64.into())]);
    assert_eq!(unify([&a.ty(), &b.ty()]), Some(Type::map(Type::Number)));
    assert_eq!(unify([&a.ty(), &short.ty()]), None);
}

#[test]
fn a_set_of_structures_is_ordered_by_their_text() {
    let items: Vec<Value> = [9, 10, 9].iter().map(|&n| Value::tuple(numbers(&[n]))).collect();
    assert_eq!(Value::set(items[0].ty(), items).to_json().unwrap(), "[[10],[9]]");
}

#[test]
fn equality_converts_nothing() {
    assert!(Value::NULL.equals(&Value::Null(Type::String)));
    assert!(!Value::tuple(numbers(&[1])).equals(&Value::list(Type::Number, numbers(&[1]))));
    assert_eq!(Number::from_f64(0.1).unwrap(), number("0.1"));
}

#[test]
fn doubling_and_nesting_reach_the_limits() {
    let doubled = (0..200).fold(Value::from("x"), |value, _| Value::tuple(vec![value.clone(), value]));
    assert!(doubled.check_limits().unwrap_err().message.contains("too large"));
    let nested = (0..=limits::MAX_DEPTH).fold(Value::NULL, |value, _| Value::tuple(vec![value]));
    assert!(nested.check_limits().unwrap_err().message.contains("too deeply"));
}

#[test]
fn an_object_over_a_base_is_like_one_built_whole() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..200 {
        let mut entries = |most: usize| -> Vec<Field> {
            let count = random.usize(..most);
            (0..count)
                .map(|_| (format!("k{}", random.u8(..)).into(), "x".repeat(random.usize(..5)).into()))
                .collect()
        };
        let mut all = entries(300);
        let mut layered = Value::object(all.clone());
        for changes in [entries(9), entries(9)] {
            all.extend(changes.clone());
            layered = Value::object_over(layered.as_fields().unwrap(), changes);
            let plain = Value::object(all.clone());
            assert!((0..=255).map(|n| format!("k{n}")).all(|key| layered.get(&key) == plain.get(&key)));
            assert_eq!((layered.element_count(), layered.weight()), (plain.element_count(), plain.weight()));
            assert_eq!(layered, plain);
        }
    }
}
