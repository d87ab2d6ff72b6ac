//! What stands between the client and rmcp, which would leave a line that is not JSON unanswered.

use std::io;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::{
    AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream,
};
use tokio::sync::Mutex;

use crate::core::wire::Ending;

/// Room for the largest text that can be written, with every byte escaped.
pub const MAX_MESSAGE: usize = 32 << 20;
const PARSE_ERROR: i32 = -32700;

/// Carries whole lines both ways until the server has closed its end.
pub async fn carry(
    from: impl AsyncRead + Unpin,
    to: impl AsyncWrite + Unpin,
    server: DuplexStream,
) -> Result<(), Ending> {
    let (answers, mut requests) = tokio::io::split(server);
    let client = Mutex::new(to);

    let inward = async {
        let passed = pass_requests(from, &mut requests, &client).await;
        let _ = requests.shutdown().await;
        passed?;
        // Answers may still be on their way.
        std::future::pending().await
    };

    let result = tokio::select! {
        result = inward => result,
        result = pass_answers(answers, &client) => result,
    };
    result.map_err(Ending::not_started)
}

async fn pass_requests(
    from: impl AsyncRead + Unpin,
    server: &mut (impl AsyncWrite + Unpin),
    client: &Mutex<impl AsyncWrite + Unpin>,
) -> io::Result<()> {
    let mut from = BufReader::with_capacity(1 << 16, from);
    loop {
        let mut line = Vec::new();
        let mut bounded = (&mut from).take(MAX_MESSAGE as u64 + 1);
        if bounded.read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        if line.len() > MAX_MESSAGE {
            return Err(io::Error::other(format!(
                "a message is over the limit of {MAX_MESSAGE} bytes: send large content with \
                 put_file"
            )));
        }

        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        match serde_json::from_slice::<Value>(text) {
            Ok(_) => server.write_all(text).await?,
            Err(_) if text.trim_ascii().is_empty() => {}
            Err(error) => send(client, parse_error(text, &error).as_bytes()).await?,
        }
    }
}

async fn pass_answers(
    server: impl AsyncRead + Unpin,
    client: &Mutex<impl AsyncWrite + Unpin>,
) -> io::Result<()> {
    let mut server = BufReader::new(server);
    loop {
        let mut line = Vec::new();
        if server.read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        send(client, &line).await?;
    }
}

/// It has the request's id if only the rest is wrong, as with half a surrogate pair in a string.
fn parse_error(line: &[u8], error: &serde_json::Error) -> String {
    #[derive(Deserialize)]
    struct Request {
        id: Value,
    }

    let id = serde_json::from_slice::<Request>(line).map_or(Value::Null, |request| request.id);
    let message = format!("this is not valid JSON, so nothing was done: {error}");
    let error = json!({"code": PARSE_ERROR, "message": message});
    let reply = json!({"jsonrpc": "2.0", "id": id, "error": error});
    format!("{reply}\n")
}

async fn send(to: &Mutex<impl AsyncWrite + Unpin>, line: &[u8]) -> io::Result<()> {
    let mut to = to.lock().await;
    to.write_all(line).await?;
    to.flush().await
}
