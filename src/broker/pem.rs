//! A private key's text as people have it, turned into the clean PEM that russh reads.

use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use data_encoding::{BASE64, HEXUPPER_PERMISSIVE};

use crate::core::wire::operator::Failure;

/// Restores the line breaks, whatever pasting did to them, and removes OpenSSL's traditional encryption.
pub fn clean(text: &str, passphrase: Option<&str>) -> Result<String, Failure> {
    let text = text.replace("\\r", " ").replace("\\n", " ");
    let parts: Vec<_> = text.split("-----").collect();
    let block = parts
        .windows(3)
        .find(|parts| parts[0].starts_with("BEGIN ") && parts[0].ends_with("PRIVATE KEY"));
    let Some([begin, inside, end]) = block.filter(|parts| parts[2].starts_with("END ")) else {
        let found = if text.contains("ssh-") || text.contains("PUBLIC KEY") {
            "a public key"
        } else {
            "no whole private key"
        };
        return Err(format!(
            "this is {found}: give the private key, from its -----BEGIN line to its -----END line"
        )
        .into());
    };
    let mut body: String = inside.split_whitespace().collect();
    if let Some((cipher, rest)) = body
        .strip_prefix("Proc-Type:4,ENCRYPTEDDEK-Info:")
        .and_then(|rest| rest.split_once(','))
    {
        body = BASE64.encode(&decrypt(
            cipher,
            rest,
            passphrase.ok_or(Failure::KeyNeedsPassphrase)?,
        )?);
    }
    Ok(format!("-----{begin}-----\n{body}\n-----{end}-----\n"))
}

/// russh opens only RSA keys under AES-128. `text` is the IV in hex, and then the key in base64.
fn decrypt(cipher: &str, text: &str, passphrase: &str) -> Result<Vec<u8>, String> {
    let plain = match cipher {
        "AES-128-CBC" => decrypt_with::<aes::Aes128>(text, passphrase),
        "AES-192-CBC" => decrypt_with::<aes::Aes192>(text, passphrase),
        "AES-256-CBC" => decrypt_with::<aes::Aes256>(text, passphrase),
        "DES-EDE3-CBC" => decrypt_with::<des::TdesEde3>(text, passphrase),
        _ => {
            return Err(format!(
                "{cipher} is not supported: convert a copy of the key with `ssh-keygen -p -f COPY`"
            ));
        }
    };
    plain.ok_or_else(|| "cannot open the key: check its passphrase".into())
}

fn decrypt_with<C: BlockCipherDecrypt + KeyInit>(text: &str, passphrase: &str) -> Option<Vec<u8>> {
    let (iv, body) = text.split_at_checked(2 * C::block_size())?;
    let iv = HEXUPPER_PERMISSIVE.decode(iv.as_bytes()).ok()?;
    // The format's key derivation is OpenSSL's EVP_BytesToKey, with MD5 and one round.
    let first = md5::compute([passphrase.as_bytes(), &iv[..8]].concat()).0;
    let key = [
        first,
        md5::compute([&first, passphrase.as_bytes(), &iv[..8]].concat()).0,
    ]
    .concat();
    let decryptor = cbc::Decryptor::<C>::new_from_slices(&key[..C::key_size()], &iv).ok()?;
    decryptor
        .decrypt_padded_vec::<Pkcs7>(&BASE64.decode(body.as_bytes()).ok()?)
        .ok()
}
