//! Showing a credential to a server whose pin has been checked.

use russh::MethodKind;
use russh::client::{AuthResult, KeyboardInteractiveAuthResponse as Response};
use russh::keys::agent::AgentIdentity;
use russh::keys::signature::Signer;
use russh::keys::ssh_encoding::Encode;
use russh::keys::ssh_key::private::KeypairData;
use russh::keys::{HashAlg, PrivateKey, PublicKey};

use super::connect::{Cause, Connection, Failed, Pinned};
use crate::broker::config::{Host, Target};
use crate::broker::vault::Opened;
use crate::core::wire::session::scrubbed;
use crate::os::Locked;

pub const REFUSED_LOGIN: &str = "refused the login";

type LoginError = Box<dyn std::error::Error + Send + Sync>;

#[derive(PartialEq)]
enum Answer {
    Accepted,
    Refused,
}

pub(super) async fn log_in(
    pinned: Pinned,
    host: &Host,
    credential: Opened,
) -> Result<Connection, Failed> {
    let Target {
        address,
        port,
        user,
        pin,
    } = &host.target;
    let mut connection = pinned.into_connection();
    let advice = advice_on_refusal(&host.name, &credential);

    let answer = match credential {
        Opened::Key { private, public } => with_key(&mut connection, user, &public, private).await,
        Opened::Password(password) => with_password(&mut connection, user, &password).await,
    };

    match answer {
        Ok(Answer::Accepted) => Ok(connection),
        Ok(Answer::Refused) => Err(Failed {
            message: format!("{address} port {port} {REFUSED_LOGIN} as {user}: {advice}"),
            cause: Cause::LoginRefused,
        }),
        Err(error) => Err(Failed {
            message: format!("the login to {address} port {port} ({pin}) broke off: {error}"),
            cause: Cause::LeftEarly,
        }),
    }
}

fn advice_on_refusal(name: &str, credential: &Opened) -> String {
    match credential {
        Opened::Key { .. } => format!(
            "an operator can run `corvid-admin enrol {name}`, or put the line that `corvid-admin \
             host key {name}` prints in that account's authorized_keys"
        ),
        Opened::Password(_) => format!(
            "an operator can replace the password with `corvid-admin host set {name} \
             --password-env NAME`"
        ),
    }
}

async fn with_key(
    connection: &mut Connection,
    user: &str,
    public: &str,
    private: Locked,
) -> Result<Answer, LoginError> {
    let public = PublicKey::from_openssh(public)?;

    // Without a hash, an RSA key would sign with SHA-1.
    let mut hash = None;
    if public.algorithm().is_rsa() {
        let supported = connection.best_supported_rsa_hash().await?.flatten();
        hash = Some(supported.unwrap_or(HashAlg::Sha512));
    }

    let mut signer = LoginSigner(private);
    Ok(connection
        .authenticate_publickey_with(user, public, hash, &mut signer)
        .await?
        .into())
}

/// The password is sent once, by whichever of the two methods the server has.
async fn with_password(
    connection: &mut Connection,
    user: &str,
    password: &Locked,
) -> Result<Answer, LoginError> {
    let password = String::from_utf8_lossy(password);

    let answer = match connection.authenticate_none(user).await? {
        AuthResult::Success => Answer::Accepted,
        AuthResult::Failure {
            remaining_methods, ..
        } if remaining_methods.contains(&MethodKind::Password) => connection
            .authenticate_password(user, &*password)
            .await?
            .into(),
        AuthResult::Failure { .. } => at_prompt(connection, user, &password).await?,
    };

    if answer == Answer::Accepted {
        // russh leaves the password in its write buffer. A longer packet, which the server
        // ignores, replaces it.
        let _ = connection
            .send_global_request("padding@corvid-ssh", &[0; 2048], false)
            .await;
    }
    Ok(answer)
}

async fn at_prompt(
    connection: &mut Connection,
    user: &str,
    password: &str,
) -> Result<Answer, LoginError> {
    let mut is_sent = false;
    let mut response = connection
        .authenticate_keyboard_interactive_start(user, None)
        .await?;

    while let Response::InfoRequest { prompts, .. } = &response {
        // A prompt that echoes, or a second one, is not asking for the password.
        let answers = match &prompts[..] {
            [] => Vec::new(),
            [prompt] if !prompt.echo && !is_sent => {
                is_sent = true;
                vec![password.into()]
            }
            _ => return Ok(Answer::Refused),
        };
        response = connection
            .authenticate_keyboard_interactive_respond(answers)
            .await?;
    }

    match response {
        Response::Success => Ok(Answer::Accepted),
        _ => Ok(Answer::Refused),
    }
}

impl From<AuthResult> for Answer {
    fn from(result: AuthResult) -> Answer {
        match result {
            AuthResult::Success => Answer::Accepted,
            AuthResult::Failure { .. } => Answer::Refused,
        }
    }
}

/// Signs one login. russh is never given the key.
struct LoginSigner(Locked);

impl russh::Signer for LoginSigner {
    type Error = LoginError;

    async fn auth_sign(
        &mut self,
        _: &AgentIdentity,
        hash: Option<HashAlg>,
        mut signed: Vec<u8>,
    ) -> Result<Vec<u8>, LoginError> {
        let signature = scrubbed(|| {
            let key = PrivateKey::from_bytes(&self.0)?;
            let signature = match key.key_data() {
                KeypairData::Rsa(pair) => (pair, hash.or(Some(HashAlg::Sha512))).try_sign(&signed),
                pair => pair.try_sign(&signed),
            };
            Ok::<_, LoginError>(signature?)
        })?;

        // russh wants the signed bytes back, with the signature after them.
        signature.encode_prefixed(&mut signed)?;
        Ok(signed)
    }
}
