//! A gzip writer that makes the same choices as Go's at its default level.
//!
//! Any compressor's output would decompress alike, but these bytes end up in generated code, where
//! other bytes would mean a changed plan: for `user_data`, a replaced machine.

mod block;
mod huffman;
mod matcher;

use block::BitWriter;

/// The gzip file of `data`, with the same bytes as OpenTofu's `base64gzip` encodes.
pub(super) fn compress(data: &[u8]) -> Vec<u8> {
    const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
    let mut out = BitWriter::after(HEADER.to_vec());
    matcher::for_each_block(data, |tokens, input| block::write(tokens, input, &mut out));
    // OpenTofu flushes and then closes, and each leaves an empty block.
    out.stored_block(&[]);
    out.final_block();

    let mut checksum = flate2::Crc::new();
    checksum.update(data);
    let mut bytes = out.into_bytes();
    bytes.extend([checksum.sum(), checksum.amount()].into_iter().flat_map(u32::to_le_bytes));
    bytes
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::super::testing::check;

    #[test]
    fn the_bytes_are_gos() {
        check("tm_base64gzip", r#"["test"]"#, r#""H4sIAAAAAAAA/ypJLS4BAAAA//8BAAD//wx+f9gEAAAA""#);
    }

    #[test]
    fn any_input_decompresses() {
        let mut random = fastrand::Rng::with_seed(5);
        for (length, alphabet) in
            [(0, 1), (1, 9), (300, 1), (300, 255), (5_000, 20), (40_000, 255), (140_000, 12)]
        {
            let data: Vec<u8> = (0..length).map(|_| random.u8(..alphabet)).collect();
            let mut back = Vec::new();
            flate2::read::GzDecoder::new(&super::compress(&data)[..]).read_to_end(&mut back).unwrap();
            assert!(back == data, "{length} bytes of {alphabet} kinds");
        }
    }
}
