//! Finds one type that several types can all be converted to, as for the branches of a conditional.
//!
//! The steps are cty's, since the type that wins shows in generated code:
//!
//! 1. Collections of one kind (all lists, all objects and so on) are unified member by member. Tuples of different
//!    lengths become a list, and objects with different attributes a map. A bare null among them gives `Dynamic`.
//! 2. Tuples among lists are first turned into one list type, and objects among maps into one map type.
//! 3. Otherwise the given types are tried as the target, from the most general (string before number) to the least. The
//!    first that all others convert to wins.

use std::cmp::Ordering;
use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::Type;
use super::convert::convertible;

/// The type that values of all these types convert to, if there is one: cty's `UnifyUnsafe`.
pub(crate) fn unify<'a>(types: impl IntoIterator<Item = &'a Type>) -> Option<Type> {
    unify_distinct(&distinct(types))
}

/// The types without repeats, in their first order.
fn distinct<'a>(types: impl IntoIterator<Item = &'a Type>) -> Vec<&'a Type> {
    let mut types = types.into_iter();
    let Some(first) = types.next() else { return Vec::new() };
    let mut seen = FxHashSet::default();
    std::iter::once(first).chain(types.filter(|ty| *ty != first && seen.insert(*ty))).collect()
}

/// Unifies types among which none is repeated.
fn unify_distinct(types: &[&Type]) -> Option<Type> {
    if types.len() < 2 {
        return types.first().map(|&only| only.clone());
    }
    let count = |is_kind: fn(&Type) -> bool| types.iter().filter(|ty| is_kind(ty)).count();
    let typed = count(|ty| *ty != Type::Dynamic);
    let maps = count(|ty| matches!(ty, Type::Map(_)));
    let lists = count(|ty| matches!(ty, Type::List(_)));
    let sets = count(|ty| matches!(ty, Type::Set(_)));
    let objects = count(|ty| matches!(ty, Type::Object(_)));
    let tuples = count(|ty| matches!(ty, Type::Tuple(_)));

    let are_of_one_kind = [maps, lists, sets, objects, tuples].contains(&typed);
    if are_of_one_kind {
        return match types[0] {
            _ if typed < types.len() => Some(Type::Dynamic),
            Type::List(_) => unify_as_collection(types, Type::list),
            Type::Set(_) => unify_as_collection(types, Type::set),
            Type::Map(_) => unify_as_collection(types, Type::map),
            Type::Tuple(_) => unify_tuples(types),
            _ => unify_objects(types),
        };
    }
    let mixed = if maps + objects == typed {
        unify_structures_with_collections(types, Type::map)
    } else if lists + tuples == typed {
        unify_structures_with_collections(types, Type::list)
    } else if objects > 0 && tuples > 0 {
        return None;
    } else {
        None
    };
    mixed.or_else(|| most_general_first(types).into_iter().find(|want| accepts_all(want, types)).cloned())
}

/// Whether all of `types` can be converted to `want`.
fn accepts_all(want: &Type, types: &[&Type]) -> bool {
    types.iter().all(|ty| convertible(ty, want))
}

/// The list, set or map type, as `collection` builds it, whose element type unifies the members of all `types`.
fn unify_as_collection(types: &[&Type], collection: fn(Type) -> Type) -> Option<Type> {
    let want = collection(unify(types.iter().flat_map(|ty| ty.members()))?);
    accepts_all(&want, types).then_some(want)
}

/// Unifies tuples with lists, or objects with maps, by first turning the tuples or objects into one such collection.
fn unify_structures_with_collections(types: &[&Type], collection: fn(Type) -> Type) -> Option<Type> {
    let is_structure = |ty: &Type| matches!(ty, Type::Tuple(_) | Type::Object(_));
    let structures: Vec<&Type> = types.iter().copied().filter(|ty| is_structure(ty)).collect();
    let stand_in = unify_as_collection(&structures, collection)?;
    unify(types.iter().map(|&ty| if is_structure(ty) { &stand_in } else { ty }))
        .filter(|ty| *ty != Type::Dynamic)
}

/// Unifies tuple types position by position, or else as a list.
fn unify_tuples(types: &[&Type]) -> Option<Type> {
    let rows: Vec<Vec<&Type>> = types.iter().map(|ty| ty.members().collect()).collect();
    if rows.iter().all(|row| row.len() == rows[0].len()) {
        let columns = (0..rows[0].len()).map(|column| unify(rows.iter().map(|row| row[column])));
        let want = Type::Tuple(columns.collect::<Option<_>>()?);
        if accepts_all(&want, types) {
            return Some(want);
        }
    }
    unify_as_collection(types, Type::list)
}

/// Unifies object types attribute by attribute, or else as a map.
fn unify_objects(types: &[&Type]) -> Option<Type> {
    if let Type::Object(first) = types[0]
        && types.iter().all(|ty| same_attribute_names(types[0], ty))
    {
        let attributes = first
            .iter()
            .map(|(name, _)| Some((name.clone(), unify(types.iter().filter_map(|ty| ty.attribute(name)))?)));
        let want = Type::Object(attributes.collect::<Option<_>>()?);
        if accepts_all(&want, types) {
            return Some(want);
        }
    }
    unify_as_collection(types, Type::map)
}

/// Whether both are object types with the same attributes.
fn same_attribute_names(a: &Type, b: &Type) -> bool {
    let (Type::Object(a), Type::Object(b)) = (a, b) else { return false };
    a.iter().map(|(name, _)| name).eq(b.iter().map(|(name, _)| name))
}

/// Sorts `types` so that better targets come first. The sort is topological, since [`compare_generality`] is only a partial
/// order.
fn most_general_first<'a>(types: &[&'a Type]) -> Vec<&'a Type> {
    let precedes = |a: usize, b: usize| compare_generality(types[a], types[b]) == Ordering::Less;
    let indices = 0..types.len();
    let mut waiting_for: Vec<usize> =
        indices.clone().map(|b| indices.clone().filter(|&a| precedes(a, b)).count()).collect();
    let mut ready: VecDeque<usize> = indices.clone().filter(|&index| waiting_for[index] == 0).collect();
    let mut order = Vec::new();
    while let Some(next) = ready.pop_front() {
        order.push(types[next]);
        for later in indices.clone().filter(|&later| precedes(next, later)) {
            waiting_for[later] -= 1;
            if waiting_for[later] == 0 {
                ready.push_back(later);
            }
        }
    }
    order
}

/// Compares two types as targets of a conversion: `Less` if `a` is the better one, `Equal` if neither is.
fn compare_generality(a: &Type, b: &Type) -> Ordering {
    use Type::{Bool, Dynamic, List, Map, Number, Object, Set, String, Tuple};
    let wins = |a: &Type, b: &Type| match (a, b) {
        (Dynamic, _) => false,
        (_, Dynamic) | (String, Number | Bool) | (List(_), Tuple(_)) | (Map(_), Object(_)) => true,
        (List(_) | Tuple(_), Set(_)) => true,
        _ => false,
    };
    match (a, b) {
        (List(a), List(b)) | (Set(a), Set(b)) | (Map(a), Map(b)) => compare_generality(a, b),
        (Tuple(left), Tuple(right)) if left.len() == right.len() => compare_member_generality(a, b),
        _ if same_attribute_names(a, b) => compare_member_generality(a, b),
        _ => wins(b, a).cmp(&wins(a, b)),
    }
}

/// Compares two tuple or object types. One is the better target only if no member favours the other.
fn compare_member_generality(a: &Type, b: &Type) -> Ordering {
    let mut orders =
        a.members().zip(b.members()).map(|(a, b)| compare_generality(a, b)).filter(|order| order.is_ne());
    match orders.next() {
        Some(first) if orders.all(|order| order == first) => first,
        _ => Ordering::Equal,
    }
}
