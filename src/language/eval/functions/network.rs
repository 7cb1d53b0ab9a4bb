//! The functions for IP address ranges.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr};

use dashu_int::IBig;
use dashu_int::ops::UnsignedAbs;

use super::{Args, Builtin, CallError, CallResult, Param};
use crate::language::value::Value;

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::pure(
        "tm_cidrcontains",
        &[Param::string("prefix"), Param::string("address_or_prefix")],
        "Whether an address, or a whole range, lies within `prefix`.",
        contains,
    ),
    Builtin::pure(
        "tm_cidrhost",
        &[Param::string("prefix"), Param::number("host")],
        "The address with number `host` in the range. A negative number counts from the end.",
        host,
    ),
    Builtin::pure(
        "tm_cidrnetmask",
        &[Param::string("prefix")],
        "The mask of an IPv4 range, such as `255.255.0.0`.",
        |args| match network_argument(args, 0)? {
            network if network.width == 32 => {
                Ok(Ipv4Addr::from(!network.host_mask() as u32).to_string().into())
            }
            _ => Err(CallError::at(0, "an IPv6 range has no netmask")),
        },
    ),
    Builtin::pure(
        "tm_cidrsubnet",
        &[Param::string("prefix"), Param::number("new_bits"), Param::number("number")],
        "The subnet with the given `number`, among those whose prefix is `new_bits` longer.",
        subnet,
    ),
    Builtin::pure(
        "tm_cidrsubnets",
        &[Param::string("prefix"), Param::number("new_bits").variadic()],
        "Consecutive subnets, one for each of `new_bits`.",
        subnets,
    ),
];

/// A range of IPv4 or IPv6 addresses in CIDR notation.
#[derive(Clone, Copy)]
struct Network {
    address: u128,
    /// The number of bits in an address: 32 or 128.
    width: u32,
    /// The number of leading bits that all addresses in the range share.
    prefix: u32,
}

impl Network {
    /// Reads a single address, as a range of one. Leading zeros are allowed and mean nothing, as in OpenTofu.
    fn parse_address(text: &str) -> Option<Network> {
        let mut plain = String::with_capacity(text.len());
        for mut part in text.split_inclusive(['.', ':']) {
            while let [b'0', next, ..] = part.as_bytes()
                && next.is_ascii_hexdigit()
            {
                part = &part[1..];
            }
            plain.push_str(part);
        }
        let (address, width) = match plain.parse::<Ipv4Addr>() {
            Ok(address) => (address.to_bits().into(), 32),
            Err(_) => (plain.parse::<Ipv6Addr>().ok()?.to_bits(), 128),
        };
        Some(Network { address, width, prefix: width })
    }

    /// Reads a range such as `10.0.0.0/16`, and clears the bits after its prefix.
    fn parse(text: &str) -> Option<Network> {
        let (address, digits) = text.split_once('/')?;
        let host = Network::parse_address(address)?;
        let prefix =
            digits.parse().ok().filter(|&prefix| prefix <= host.width && !digits.starts_with('+'))?;
        let network = Network { prefix, ..host };
        Some(Network { address: network.address & !network.host_mask(), ..network })
    }

    /// The mask of the bits after the prefix.
    fn host_mask(self) -> u128 {
        u128::MAX.unbounded_shr(128 - (self.width - self.prefix))
    }

    /// The last address of the range.
    fn last(self) -> u128 {
        self.address | self.host_mask()
    }

    /// The IPv4 range for an IPv4-mapped one, `::ffff:a.b.c.d`, as Go reads it. Any other range stays as it is.
    fn unmapped(self) -> Network {
        match Ipv6Addr::from(self.address).to_ipv4_mapped() {
            Some(address) => Network {
                address: address.to_bits().into(),
                width: 32,
                prefix: self.prefix.saturating_sub(96),
            },
            None => self,
        }
    }

    fn address_text(self) -> String {
        match self.unmapped() {
            Network { address, width: 32, .. } => Ipv4Addr::from(address as u32).to_string(),
            Network { address, .. } => Ipv6Addr::from(address).to_string(),
        }
    }

    /// The first subnet whose prefix is `new_bits` longer.
    fn extended(self, new_bits: i64) -> Result<Network, String> {
        let prefix = u32::try_from(new_bits.saturating_add(self.prefix.into()))
            .ok()
            .filter(|&prefix| prefix <= self.width);
        let prefix =
            prefix.ok_or_else(|| format!("the prefix of {self} cannot be extended by {new_bits} bits"))?;
        Ok(Network { prefix, ..self })
    }

    /// The range with `number` in the last bits of its prefix. A negative number gives the same nonsense as in
    /// OpenTofu.
    fn numbered(self, number: IBig) -> Option<Network> {
        let address =
            (IBig::from(self.address) | number << (self.width - self.prefix) as usize).unsigned_abs();
        let address =
            u128::try_from(address).ok().filter(|address| address.unbounded_shr(self.width) == 0)?;
        Some(Network { address, ..self })
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.address_text(), self.unmapped().prefix)
    }
}

fn network_argument(args: &Args, index: usize) -> CallResult<Network> {
    let text = args.str(index);
    Network::parse(text)
        .ok_or_else(|| CallError::at(index, format!("{text:?} is not a range such as \"10.0.0.0/16\"")))
}

/// The argument at `index`, which must be a whole number, of any size.
fn big_integer(args: &Args, index: usize) -> CallResult<IBig> {
    let number = args.number(index);
    number
        .truncated()
        .filter(|_| number.is_integer())
        .ok_or_else(|| CallError::at(index, "a whole number is required"))
}

/// Implements `tm_cidrcontains`.
fn contains(args: &Args) -> CallResult {
    let outer = network_argument(args, 0)?.unmapped();
    let inner = Network::parse_address(args.str(1)).map_or_else(|| network_argument(args, 1), Ok)?.unmapped();
    if inner.width != outer.width {
        return Err("cannot compare an IPv4 address with an IPv6 address".into());
    }
    Ok((outer.address <= inner.address && inner.last() <= outer.last()).into())
}

/// Implements `tm_cidrhost`.
fn host(args: &Args) -> CallResult {
    let network = network_argument(args, 0)?;
    let number = big_integer(args, 1)?;
    let offset =
        if number < IBig::ZERO { IBig::from(network.host_mask()) + 1u8 + &number } else { number.clone() };
    let offset = u128::try_from(offset).ok().filter(|&offset| offset <= network.host_mask());
    let offset = offset.ok_or_else(|| CallError::at(1, format!("{network} has no host number {number}")))?;
    Ok(Network { address: network.address | offset, ..network }.address_text().into())
}

/// Implements `tm_cidrsubnet`.
fn subnet(args: &Args) -> CallResult {
    let parent = network_argument(args, 0)?;
    let new_bits = args.integer(1)?;
    let number = big_integer(args, 2)?;
    let first = parent.extended(new_bits).map_err(|error| CallError::at(1, error))?;
    let fits = new_bits < 0 || ((&number).unsigned_abs() >> new_bits as usize).is_zero();
    let subnet = first.numbered(number.clone()).filter(|_| fits);
    let subnet = subnet
        .ok_or_else(|| CallError::at(2, format!("{new_bits} new bits give no subnet number {number}")))?;
    Ok(subnet.to_string().into())
}

/// Implements `tm_cidrsubnets`. Each subnet starts at the first aligned address after the one before.
fn subnets(args: &Args) -> CallResult {
    let parent = network_argument(args, 0)?;
    // The last address in use. OpenTofu finds no room in a range that starts at zero, and neither do we.
    let mut used = parent.address.wrapping_sub(1);
    let subnets = (1..args.len()).map(|index| {
        let new_bits = args.integer(index)?;
        if !(1..=32).contains(&new_bits) {
            return Err(CallError::at(index, "the prefix must be extended by 1 to 32 bits"));
        }
        let subnet = parent.extended(new_bits).map_err(|error| CallError::at(index, error))?;
        let address = (used | subnet.host_mask()).checked_add(1).filter(|&address| address <= parent.last());
        let no_room = || CallError::at(index, format!("{parent} has no room left for a /{}", subnet.prefix));
        let subnet = Network { address: address.ok_or_else(no_room)?, ..subnet };
        used = subnet.last();
        Ok(subnet.to_string())
    });
    Ok(Value::string_list(subnets.collect::<CallResult<Vec<_>>>()?))
}

#[cfg(test)]
mod tests {
    use super::super::testing::check;

    #[test]
    fn subnets_and_hosts() {
        check("tm_cidrsubnet", r#"["010.1.2.3/16", 8, 255]"#, r#""10.1.255.0/24""#);
        check("tm_cidrsubnet", r#"["fd00:0:0:100::/56", 8, 2]"#, r#""fd00:0:0:102::/64""#);
        check("tm_cidrhost", r#"["10.0.0.0/24", -2]"#, r#""10.0.0.254""#);
        check("tm_cidrnetmask", r#"["10.0.0.0/12"]"#, r#""255.240.0.0""#);
        check(
            "tm_cidrsubnets",
            r#"["10.0.0.0/16", 8, 4, 8]"#,
            r#"["10.0.0.0/24","10.0.16.0/20","10.0.32.0/24"]"#,
        );
        check("tm_cidrcontains", r#"["10.0.0.0/16", "10.0.0.0/15"]"#, "false");
    }

    #[test]
    fn what_does_not_fit_is_refused() {
        check("tm_cidrsubnet", r#"["10.0.0.0/16", 8, 256]"#, "error: no subnet number 256");
        check("tm_cidrnetmask", r#"["::ffff:1.2.3.4/128"]"#, "error: no netmask");
        check("tm_cidrsubnet", r#"["::/0", -1, 0]"#, "error: cannot be extended");
        check("tm_cidrsubnet", r#"["10.0.0.0/30", 3, 0]"#, "error: cannot be extended");
        check("tm_cidrsubnets", r#"["10.0.0.0/16", 1, 1, 1]"#, "error: no room left");
        check("tm_cidrhost", r#"["10.0.0.0/24", 18446744073709551616]"#, "error: no host number");
    }
}
