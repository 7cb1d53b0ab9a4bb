//! Finding one type that several types can all be converted to.

use std::cmp::Ordering;
use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::Type;
use super::convert::convertible;

/// The type that values of all these types convert to, if there is one: cty's `UnifyUnsafe`.
pub(crate) fn unify<'a>(types: impl IntoIterator<Item = &'a Type>) -> Option<Type> {
    unify_distinct(&distinct(types))
}

fn distinct<'a>(types: impl IntoIterator<Item = &'a Type>) -> Vec<&'a Type> {
    let mut types = types.into_iter();
    let Some(first) = types.next() else { return Vec::new() };
    let mut seen = FxHashSet::default();
    std::iter::once(first).chain(types.filter(|ty| *ty != first && seen.insert(*ty))).collect()
}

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

    if [maps, lists, sets, objects, tuples].contains(&typed) {
        return match types[0] {
            _ if typed < types.len() => Some(Type::Dynamic),
            Type::List(_) => as_collection(types, Type::list),
            Type::Set(_) => as_collection(types, Type::set),
            Type::Map(_) => as_collection(types, Type::map),
            Type::Tuple(_) => tuples_together(types),
            _ => objects_together(types),
        };
    }
    let mixed = if maps + objects == typed {
        structures_as_collections(types, Type::map)
    } else if lists + tuples == typed {
        structures_as_collections(types, Type::list)
    } else if objects > 0 && tuples > 0 {
        return None;
    } else {
        None
    };
    mixed.or_else(|| most_general_first(types).into_iter().find(|want| accepts_all(want, types)).cloned())
}

fn accepts_all(want: &Type, types: &[&Type]) -> bool {
    types.iter().all(|ty| convertible(ty, want))
}

/// A collection of whatever all the members of all the types unify to.
fn as_collection(types: &[&Type], collection: fn(Type) -> Type) -> Option<Type> {
    let want = collection(unify(types.iter().flat_map(|ty| ty.members()))?);
    accepts_all(&want, types).then_some(want)
}

/// Tuples among lists, or objects among maps, are first unified with each other.
fn structures_as_collections(types: &[&Type], collection: fn(Type) -> Type) -> Option<Type> {
    let is_structure = |ty: &Type| matches!(ty, Type::Tuple(_) | Type::Object(_));
    let structures: Vec<&Type> = types.iter().copied().filter(|ty| is_structure(ty)).collect();
    let stand_in = as_collection(&structures, collection)?;
    unify(types.iter().map(|&ty| if is_structure(ty) { &stand_in } else { ty }))
        .filter(|ty| *ty != Type::Dynamic)
}

fn tuples_together(types: &[&Type]) -> Option<Type> {
    let rows: Vec<Vec<&Type>> = types.iter().map(|ty| ty.members().collect()).collect();
    if rows.iter().all(|row| row.len() == rows[0].len()) {
        let columns = (0..rows[0].len()).map(|column| unify(rows.iter().map(|row| row[column])));
        let want = Type::Tuple(columns.collect::<Option<_>>()?);
        if accepts_all(&want, types) {
            return Some(want);
        }
    }
    as_collection(types, Type::list)
}

fn objects_together(types: &[&Type]) -> Option<Type> {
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
    as_collection(types, Type::map)
}

fn same_attribute_names(a: &Type, b: &Type) -> bool {
    let (Type::Object(a), Type::Object(b)) = (a, b) else { return false };
    a.iter().map(|(name, _)| name).eq(b.iter().map(|(name, _)| name))
}

/// A topological sort by [`generality`], which is only a partial order.
fn most_general_first<'a>(types: &[&'a Type]) -> Vec<&'a Type> {
    let precedes = |a: usize, b: usize| generality(types[a], types[b]) == Ordering::Less;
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

/// `Less` if `a` is the better target for a conversion, `Equal` if neither is.
fn generality(a: &Type, b: &Type) -> Ordering {
    use Type::{Bool, Dynamic, List, Map, Number, Object, Set, String, Tuple};
    let wins = |a: &Type, b: &Type| match (a, b) {
        (Dynamic, _) => false,
        (_, Dynamic) | (String, Number | Bool) | (List(_), Tuple(_)) | (Map(_), Object(_)) => true,
        (List(_) | Tuple(_), Set(_)) => true,
        _ => false,
    };
    match (a, b) {
        (List(a), List(b)) | (Set(a), Set(b)) | (Map(a), Map(b)) => generality(a, b),
        (Tuple(left), Tuple(right)) if left.len() == right.len() => generality_of_members(a, b),
        _ if same_attribute_names(a, b) => generality_of_members(a, b),
        _ => wins(b, a).cmp(&wins(a, b)),
    }
}

fn generality_of_members(a: &Type, b: &Type) -> Ordering {
    let mut verdicts =
        a.members().zip(b.members()).map(|(a, b)| generality(a, b)).filter(|order| order.is_ne());
    match verdicts.next() {
        Some(first) if verdicts.all(|order| order == first) => first,
        _ => Ordering::Equal,
    }
}
