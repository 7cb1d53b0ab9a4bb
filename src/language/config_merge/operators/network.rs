//! Implements `ips`, and `static_ips` for BOSH manifests.

use std::net::{IpAddr, Ipv4Addr};

use rustc_hash::FxHashSet;

use super::super::evaluate::{NoResult, Outcome};
use super::super::node::{Node, NodeKind};
use super::Invocation;
use crate::language::value::limits;

/// The address `offset` after `start`.
fn advanced(start: IpAddr, offset: i128) -> Outcome<IpAddr> {
    let address = match start {
        IpAddr::V4(start) => {
            u32::try_from(i128::from(start.to_bits()) + offset).ok().map(|bits| IpAddr::V4(bits.into()))
        }
        IpAddr::V6(start) => start.to_bits().checked_add_signed(offset).map(|bits| IpAddr::V6(bits.into())),
    };
    address.ok_or_else(|| "that is past the end of all addresses".into())
}

/// Parses an address, or a CIDR range as its first address and its size.
fn parse_base(text: &str) -> Option<(IpAddr, Option<i128>)> {
    let Some((address, prefix)) = text.split_once('/') else { return Some((text.parse().ok()?, None)) };
    let address: IpAddr = address.parse().ok()?;
    let host_bits = if address.is_ipv4() { 32u32 } else { 128 }.checked_sub(prefix.parse().ok()?)?;
    let first = match address {
        IpAddr::V4(address) => IpAddr::V4((address.to_bits() & u32::MAX.unbounded_shl(host_bits)).into()),
        IpAddr::V6(address) => IpAddr::V6((address.to_bits() & u128::MAX.unbounded_shl(host_bits)).into()),
    };
    Some((first, Some(1 << host_bits.min(126))))
}

/// Implements `ips BASE INDEX [COUNT]`. In a range, a negative index counts from the end.
pub(super) fn ips(call: &mut Invocation) -> Outcome<NodeKind> {
    let text = call.string(0)?;
    let values = call.values()?;
    let (base, size) =
        parse_base(&text).ok_or_else(|| format!("{text:?} is neither an IP address nor a range"))?;
    let integer = |index: usize| match values[index].scalar().and_then(|text| text.parse::<i64>().ok()) {
        Some(number) => Ok(i128::from(number)),
        None => call.wrong_argument(index, &values[index], "a whole number"),
    };
    let index = integer(1)?;
    let count = if values.len() > 2 { Some(integer(2)?) } else { None };
    let start = if index < 0 { index + size.unwrap_or(0) } else { index };
    if size.is_some_and(|size| start < 0 || start + count.unwrap_or(0) > size) {
        return Err(format!("{text} is too small for that").into());
    }
    let Some(count) = count else { return Ok(NodeKind::text(advanced(base, start)?.to_string())) };
    limits::check_count(usize::try_from(count.max(0) * 2).unwrap_or(usize::MAX))?;
    let addresses = (start..start + count).map(|offset| Ok(advanced(base, offset)?.to_string()));
    Ok(call.strings(addresses.collect::<Outcome<Vec<_>>>()?))
}

/// The static addresses of one subnet, and the zones that it serves.
struct Subnet {
    zones: Vec<String>,
    addresses: Vec<Ipv4Addr>,
}

/// Implements `static_ips`, which gives each instance of the job around it the address at an offset, `N` or `"ZONE:N"`,
/// in its network.
pub(super) fn static_ips(call: &mut Invocation) -> Outcome<NodeKind> {
    let steps: Vec<String> = call.root.steps_to(call.location).into_iter().map(Into::into).collect();
    let jobs = steps[..steps.len() - 1].iter().rposition(|step| step == "jobs" || step == "instance_groups");
    let jobs = jobs.ok_or("`static_ips` only works inside an item of `jobs` or `instance_groups`")?;
    let job = &steps[..jobs + 2];
    let job_name = scalar(call, job, "name")?;
    let instances: usize = scalar(call, job, "instances")?
        .parse()
        .map_err(|_| "`instances` must be a whole number, 0 or more")?;
    let mut zones = optional_strings(call, job, "azs")?;
    let offsets = call
        .arguments
        .get(..instances)
        .ok_or_else(|| format!("{instances} instances need {instances} offsets"))?;
    if offsets.is_empty() {
        return Ok(NodeKind::list(Vec::new()));
    }

    let network = scalar(call, &steps[..steps.len() - 1], "name")?;
    let subnets = subnets(call, &network)?;
    let served: Vec<String> = subnets.iter().flat_map(|subnet| subnet.zones.clone()).collect();
    if let Some(zone) = zones.iter().find(|zone| !served.contains(zone)) {
        return Err(format!("the network `{network}` has no zone `{zone}`").into());
    }
    if zones.is_empty() {
        zones = served;
    }
    let addresses = offsets.iter().map(|offset| pick(&call.resolve(offset)?.node, &zones, &subnets));
    let addresses = addresses.collect::<Outcome<Vec<_>>>()?;
    for (instance, address) in addresses.iter().enumerate() {
        if let Some(holder) =
            call.effects.addresses.insert((*address).into(), format!("{job_name}/{instance}"))
        {
            return Err(format!("{address} is already given to {holder}").into());
        }
    }
    Ok(call.strings(addresses.iter().map(ToString::to_string)))
}

/// The value at `key` in the map at the path `parent`.
fn field(call: &Invocation, parent: &[String], key: &str) -> Outcome<Node> {
    call.complete(call.follow(&[parent, &[key.to_owned()]].concat())?)
}

/// The text of the scalar at `key` in the map at the path `parent`.
fn scalar(call: &Invocation, parent: &[String], key: &str) -> Outcome<String> {
    Ok(field(call, parent, key)?.scalar().ok_or_else(|| format!("`{key}` must be a scalar"))?.to_owned())
}

/// The string or strings at `key` in the map at the path `parent`, or none if the key is missing.
fn optional_strings(call: &Invocation, parent: &[String], key: &str) -> Outcome<Vec<String>> {
    let value = match field(call, parent, key) {
        Err(NoResult::NoSuchKey { .. }) => return Ok(Vec::new()),
        value => value?,
    };
    let strings: Option<Vec<String>> =
        super::spread(&value).iter().map(|item| item.as_text().map(str::to_owned)).collect();
    strings.ok_or_else(|| format!("`{key}` must hold only strings").into())
}

/// The subnets of `network` in the manifest's `networks`. One that names no zone serves `z1`.
fn subnets(call: &Invocation, network: &str) -> Outcome<Vec<Subnet>> {
    let path = ["networks", network, "subnets"].map(str::to_owned);
    let mut total = 0;
    let subnets = (0..call.follow(&path)?.node.children().count()).map(|index| {
        let path = [&path[..], &[index.to_string()]].concat();
        let mut zones =
            [optional_strings(call, &path, "az")?, optional_strings(call, &path, "azs")?].concat();
        if zones.is_empty() {
            zones.push("z1".to_owned());
        }
        let mut addresses = Vec::new();
        for range in optional_strings(call, &path, "static")? {
            let (first, last) = range.split_once('-').unwrap_or((&range, &range));
            let first = first.trim().parse::<Ipv4Addr>().ok();
            let last = last.trim().parse::<Ipv4Addr>().ok();
            let bounds = first.zip(last).filter(|(first, last)| first <= last);
            let (first, last) =
                bounds.ok_or_else(|| format!("{range:?} is not an address or an ascending range"))?;
            total += (last.to_bits() - first.to_bits()) as usize + 1;
            limits::check_count(total)?;
            addresses.extend(first..=last);
        }
        Ok(Subnet { zones, addresses })
    });
    subnets.collect()
}

/// The address at the offset `argument`, counted through the static addresses of the subnets that serve `zones`.
fn pick(argument: &Node, zones: &[String], subnets: &[Subnet]) -> Outcome<Ipv4Addr> {
    let text = argument.scalar().unwrap_or_default();
    let (zones, offset) = match text.split_once(':') {
        None => (zones, text),
        Some((zone, offset)) => {
            let known = zones
                .iter()
                .find(|known| *known == zone)
                .ok_or_else(|| format!("the job has no zone `{zone}`"))?;
            (std::slice::from_ref(known), offset)
        }
    };
    let offset: usize =
        offset.parse().map_err(|_| format!("{text:?} is not an offset such as 0 or \"z1:0\""))?;
    let in_zones =
        zones.iter().flat_map(|zone| subnets.iter().filter(move |subnet| subnet.zones.contains(zone)));
    let mut seen = FxHashSet::default();
    let address =
        in_zones.flat_map(|subnet| &subnet.addresses).filter(|address| seen.insert(**address)).nth(offset);
    address
        .copied()
        .ok_or_else(|| format!("there is no offset {offset} among {} static addresses", seen.len()).into())
}
