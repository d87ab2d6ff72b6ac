//! A private key's text as people have it, turned into the clean PEM that russh reads.

use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use data_encoding::{BASE64, HEXUPPER_PERMISSIVE};
use zeroize::Zeroizing;

use crate::admin::error::Error;

/// What starts a body under OpenSSL's traditional encryption, once its white space is gone.
const ENCRYPTED: &str = "Proc-Type:4,ENCRYPTEDDEK-Info:";

/// What stands between the dashes of a PEM block.
struct Block<'a> {
    begin: &'a str,
    inside: &'a str,
    end: &'a str,
}

/// Restores the line breaks, whatever pasting did to them, and removes OpenSSL's traditional
/// encryption.
pub fn clean(text: &str, passphrase: Option<&str>) -> Result<Zeroizing<String>, Error> {
    let text = Zeroizing::new(text.replace("\\r", " "));
    let text = Zeroizing::new(text.replace("\\n", " "));
    let Some(Block { begin, inside, end }) = private_key_block(&text) else {
        return Err(not_a_private_key(&text));
    };

    let mut body = Zeroizing::new(inside.split_whitespace().collect::<String>());
    if let Some(header_and_key) = body.strip_prefix(ENCRYPTED)
        && let Some((cipher, iv_and_key)) = header_and_key.split_once(',')
    {
        let passphrase = passphrase.ok_or(Error::KeyNeedsPassphrase)?;
        let cleartext = decrypt(cipher, iv_and_key, passphrase)?;
        body = Zeroizing::new(BASE64.encode(&cleartext));
    }

    let pem = format!("-----{begin}-----\n{}\n-----{end}-----\n", *body);
    Ok(Zeroizing::new(pem))
}

fn private_key_block(text: &str) -> Option<Block<'_>> {
    let mut parts = text.split("-----");
    let begin = parts.find(|part| part.starts_with("BEGIN ") && part.ends_with("PRIVATE KEY"))?;
    let inside = parts.next()?;
    let end = parts.next()?;

    if !end.starts_with("END ") {
        return None;
    }
    Some(Block { begin, inside, end })
}

fn not_a_private_key(text: &str) -> Error {
    let found = if text.contains("ssh-") || text.contains("PUBLIC KEY") {
        "a public key"
    } else {
        "no whole private key"
    };
    Error::Message(format!(
        "this is {found}: give the private key, from its -----BEGIN line to its -----END line"
    ))
}

/// russh opens only RSA keys under AES-128. `text` is the IV in hex, and then the key in base64.
fn decrypt(cipher: &str, text: &str, passphrase: &str) -> Result<Zeroizing<Vec<u8>>, String> {
    let cleartext = match cipher {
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
    cleartext.ok_or_else(|| "cannot open the key: check its passphrase".into())
}

fn decrypt_with<C: BlockCipherDecrypt + KeyInit>(
    text: &str,
    passphrase: &str,
) -> Option<Zeroizing<Vec<u8>>> {
    let (iv, body) = text.split_at_checked(2 * C::block_size())?;
    let iv = HEXUPPER_PERMISSIVE.decode(iv.as_bytes()).ok()?;
    let ciphertext = BASE64.decode(body.as_bytes()).ok()?;

    let key = derive_key(passphrase, &iv[..8]);
    let decryptor = cbc::Decryptor::<C>::new_from_slices(&key[..C::key_size()], &iv).ok()?;
    let cleartext = decryptor.decrypt_padded_vec::<Pkcs7>(&ciphertext).ok()?;
    Some(Zeroizing::new(cleartext))
}

/// The format's key derivation is OpenSSL's EVP_BytesToKey, with MD5 and one round.
fn derive_key(passphrase: &str, salt: &[u8]) -> Zeroizing<Vec<u8>> {
    let salted = Zeroizing::new([passphrase.as_bytes(), salt].concat());
    let first = md5::compute(&*salted).0;

    let chained = Zeroizing::new([&first[..], &salted[..]].concat());
    let second = md5::compute(&*chained).0;
    Zeroizing::new([first, second].concat())
}
