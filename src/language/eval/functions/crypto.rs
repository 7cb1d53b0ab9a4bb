//! The functions for hashes, UUIDs and decryption.

use md5::Md5;
use rsa::pkcs1::DecodeRsaPrivateKey;
use rsa::pkcs8::DecodePrivateKey;
use rsa::{BoxedUint, Pkcs1v15Encrypt, PrivateKey};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use uuid::Uuid;

use super::file::{PATH, read};
use super::{Args, Builtin, CallError, CallResult, Effect, Param, encoding};
use crate::language::value::Error;

const TEXT: &[Param] = &[Param::string("text")];

pub(super) const FUNCTIONS: &[Builtin] = &[
    Builtin::pure("tm_base64sha256", TEXT, "SHA-256, in Base64.", |args| {
        base64_digest::<Sha256>(args.str(0))
    }),
    Builtin::pure("tm_base64sha512", TEXT, "SHA-512, in Base64.", |args| {
        base64_digest::<Sha512>(args.str(0))
    }),
    Builtin::pure(
        "tm_bcrypt",
        &[Param::string("text"), Param::number("cost").optional()],
        "A bcrypt hash with a random salt. The cost is 10 unless given.",
        bcrypt,
    )
    .with_effect(Effect::Volatile),
    Builtin::reading_path("tm_filebase64sha256", PATH, "SHA-256 of a file, in Base64.", |args| {
        base64_digest::<Sha256>(read(args)?)
    }),
    Builtin::reading_path("tm_filebase64sha512", PATH, "SHA-512 of a file, in Base64.", |args| {
        base64_digest::<Sha512>(read(args)?)
    }),
    Builtin::reading_path("tm_filemd5", PATH, "MD5 of a file, in hex.", |args| {
        hex_digest::<Md5>(read(args)?)
    }),
    Builtin::reading_path("tm_filesha1", PATH, "SHA-1 of a file, in hex.", |args| {
        hex_digest::<Sha1>(read(args)?)
    }),
    Builtin::reading_path("tm_filesha256", PATH, "SHA-256 of a file, in hex.", |args| {
        hex_digest::<Sha256>(read(args)?)
    }),
    Builtin::reading_path("tm_filesha512", PATH, "SHA-512 of a file, in hex.", |args| {
        hex_digest::<Sha512>(read(args)?)
    }),
    Builtin::pure("tm_md5", TEXT, "MD5, in hex.", |args| hex_digest::<Md5>(args.str(0))),
    Builtin::pure(
        "tm_rsadecrypt",
        &[Param::string("ciphertext"), Param::string("private_key")],
        "Decrypts Base64 text with PKCS #1 v1.5 padding. The key is PEM: PKCS #1, PKCS #8 or OpenSSH.",
        rsa_decrypt,
    ),
    Builtin::pure("tm_sha1", TEXT, "SHA-1, in hex.", |args| hex_digest::<Sha1>(args.str(0))),
    Builtin::pure("tm_sha256", TEXT, "SHA-256, in hex.", |args| hex_digest::<Sha256>(args.str(0))),
    Builtin::pure("tm_sha512", TEXT, "SHA-512, in hex.", |args| hex_digest::<Sha512>(args.str(0))),
    Builtin::pure("tm_uuid", &[], "A random UUID.", |_| Ok(Uuid::new_v4().to_string().into()))
        .with_effect(Effect::Volatile),
    Builtin::pure(
        "tm_uuidv5",
        &[Param::string("namespace"), Param::string("name")],
        "The UUID of `name` in a namespace: `dns`, `url`, `oid`, `x500` or a UUID.",
        uuid_v5,
    ),
];

fn hex_digest<D: Digest>(data: impl AsRef<[u8]>) -> CallResult {
    Ok(hex::encode(D::digest(data)).into())
}

fn base64_digest<D: Digest>(data: impl AsRef<[u8]>) -> CallResult {
    Ok(encoding::to_base64(&D::digest(data)).into())
}

/// Implements `tm_bcrypt`. As in Go, a cost below 4 means the default.
fn bcrypt(args: &Args) -> CallResult {
    const DEFAULT_COST: u32 = 10;
    const MAX_COST: i64 = 16;
    let cost = match if args.len() > 1 { args.integer(1)? } else { 0 } {
        ..4 => DEFAULT_COST,
        cost @ 4..=MAX_COST => cost as u32,
        cost if cost <= 31 => {
            return Err(CallError::at(
                1,
                Error::limit(format!("the cost is too high: the limit is {MAX_COST}")),
            ));
        }
        _ => return Err(CallError::at(1, "bcrypt has no cost above 31")),
    };
    if args.str(0).len() > 72 {
        return Err(CallError::at(0, "bcrypt takes at most 72 bytes"));
    }
    // Enough for one hash at the highest cost.
    args.host.spend(256 << cost)?;
    let hash = bcrypt::hash_with_result(args.str(0), cost).map_err(|error| error.to_string())?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA).into())
}

fn uuid_v5(args: &Args) -> CallResult {
    let namespace = match args.str(0) {
        "dns" => Uuid::NAMESPACE_DNS,
        "url" => Uuid::NAMESPACE_URL,
        "oid" => Uuid::NAMESPACE_OID,
        "x500" => Uuid::NAMESPACE_X500,
        other => other
            .parse()
            .map_err(|_| CallError::at(0, "the namespace must be dns, url, oid, x500 or a UUID"))?,
    };
    Ok(Uuid::new_v5(&namespace, args.str(1).as_bytes()).to_string().into())
}

fn rsa_decrypt(args: &Args) -> CallResult {
    let ciphertext = encoding::base64_argument(args)?;
    let key = private_key(args.str(1))
        .ok_or_else(|| CallError::at(1, "this is not an unencrypted RSA private key in PEM"))?;
    encoding::utf8(
        key.decrypt(Pkcs1v15Encrypt, &ciphertext).map_err(|_| "the key does not decrypt this text")?,
    )
}

/// Reads the first PEM block of `pem` as an unencrypted RSA key.
fn private_key(pem: &str) -> Option<PrivateKey> {
    let (label, rest) = pem.split_once("-----BEGIN ")?.1.split_once("-----")?;
    let bytes = encoding::from_base64(&rest.split_once("-----END ")?.0.replace([' ', '\t'], "")).ok()?;
    match label {
        "RSA PRIVATE KEY" => PrivateKey::from_pkcs1_der(&bytes).ok(),
        "PRIVATE KEY" => PrivateKey::from_pkcs8_der(&bytes).ok(),
        "OPENSSH PRIVATE KEY" => openssh_key(&bytes),
        _ => None,
    }
}

/// Reads an unencrypted RSA key in OpenSSH's format, which is a sequence of strings, each after its length.
fn openssh_key(bytes: &[u8]) -> Option<PrivateKey> {
    /// Reads `N` strings, and returns them with the bytes that follow.
    fn strings<const N: usize>(mut rest: &[u8]) -> Option<([&[u8]; N], &[u8])> {
        let mut found = [&rest[..0]; N];
        for string in &mut found {
            let (length, after) = rest.split_first_chunk()?;
            let (content, after) = after.split_at_checked(u32::from_be_bytes(*length) as usize)?;
            *string = content;
            rest = after;
        }
        Some((found, rest))
    }
    let ([b"none", _kdf, _kdf_options], rest) = strings(bytes.strip_prefix(b"openssh-key-v1\0")?)? else {
        return None;
    };
    let ([_public, private], _) = strings(rest.strip_prefix(&1u32.to_be_bytes())?)?;
    let ([b"ssh-rsa", n, e, d, _inverse, p, q], _) = strings(private.get(8..)?)? else { return None };
    let [n, e, d, p, q] = [n, e, d, p, q]
        .map(|number| BoxedUint::from_be_slice_vartime(number.strip_prefix(&[0]).unwrap_or(number)));
    PrivateKey::from_components(n, e, d, vec![p, q]).ok()
}

#[cfg(test)]
mod tests {
    use super::super::testing::{call, check};

    #[test]
    fn hashes_of_text_and_files() {
        check("tm_md5", r#"[""]"#, r#""d41d8cd98f00b204e9800998ecf8427e""#);
        check("tm_filesha1", r#"["a.txt"]"#, r#""f572d396fae9206628714fb2ce00f72e94f2258f""#);
        check("tm_base64sha256", r#"[""]"#, r#""47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=""#);
        check("tm_uuidv5", r#"["dns", "python.org"]"#, r#""886313e1-3b8a-5372-9b90-0c9aee199e5d""#);
    }

    #[test]
    fn a_bcrypt_hash_verifies() {
        let hash = call("tm_bcrypt", vec!["secret".into(), 4i64.into()]).unwrap();
        assert!(hash.as_str().unwrap().starts_with("$2a$04$"));
        assert!(bcrypt::verify("secret", hash.as_str().unwrap()).unwrap());
        check("tm_bcrypt", r#"["secret", 31]"#, "fatal: too high");
    }

    #[test]
    fn rsa_decrypts_with_a_key_made_here() {
        use rsa::pkcs1::EncodeRsaPrivateKey;
        // Primes near powers of two, so that no key needs to be kept in the repository.
        let p = (dashu_int::UBig::ONE << 512) - 569u32;
        let q = (dashu_int::UBig::ONE << 511) + 111u32;
        let ring = dashu_int::fast_div::ConstDivisor::new((&p - 1u8) * (&q - 1u8));
        let n = &p * &q;
        let e = dashu_int::UBig::from(65_537u32);
        let d = ring.reduce(65_537u32).inv().unwrap().residue();
        let padded = dashu_int::UBig::from_be_bytes(&[&[2][..], &[7; 123], b"\0hi"].concat());
        let ciphertext = dashu_int::fast_div::ConstDivisor::new(n.clone()).reduce(padded).pow(&e).residue();

        let [n, e, d, p, q] =
            [n, e, d, p, q].map(|number| rsa::BoxedUint::from_be_slice_vartime(&number.to_be_bytes()));
        let pem = rsa::PrivateKey::from_components(n, e, d, vec![p, q])
            .unwrap()
            .to_pkcs1_pem(Default::default())
            .unwrap();
        let args = vec![super::encoding::to_base64(&ciphertext.to_be_bytes()).into(), pem.as_str().into()];
        assert_eq!(call("tm_rsadecrypt", args).unwrap(), "hi".into());
        check("tm_rsadecrypt", r#"["", "nonsense"]"#, "error: not an unencrypted RSA private key");
    }
}
