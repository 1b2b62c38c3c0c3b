//! A tiny issue tracker, as `tracker.json` describes it. It prints its URL, then each new issue.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

/// Each repository's issues, as JSON.
type Issues = HashMap<String, Vec<String>>;

fn main() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("http://{}", listener.local_addr()?);
    let mut issues = Issues::new();
    for connection in listener.incoming() {
        if let Err(error) = serve(&connection?, &mut issues) {
            eprintln!("tracker: {error}");
        }
    }
    Ok(())
}

fn serve(mut connection: &TcpStream, issues: &mut Issues) -> io::Result<()> {
    let mut reader = BufReader::new(connection);
    let head: Vec<String> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| {
        line.to_ascii_lowercase().strip_prefix("content-length:")?.trim().parse().ok()
    });
    let body = io::read_to_string(reader.take(length.unwrap_or(0)))?;

    let answer = head.first().and_then(|request_line| answer(request_line, &body, issues));
    let (status, json) = answer.map_or(("404 Not Found", "{}".to_owned()), |json| ("200 OK", json));
    write!(
        connection,
        "HTTP/1.1 {status}\r\nContent-Type: application/json\r\nConnection: close\r\n\
         Content-Length: {}\r\n\r\n{json}",
        json.len()
    )
}

fn answer(request_line: &str, body: &str, issues: &mut Issues) -> Option<String> {
    let mut words = request_line.split(' ');
    let (method, path) = (words.next()?, words.next()?);
    let repository = path.strip_prefix("/repos/")?.strip_suffix("/issues")?;
    let filed = issues.entry(repository.to_owned()).or_default();
    match method {
        "GET" => Some(format!("[{}]", filed.join(","))),
        "POST" => {
            let issue = format!(r#"{{"number":{},{}"#, filed.len() + 1, body.strip_prefix('{')?);
            println!("{repository} {issue}");
            filed.push(issue.clone());
            Some(issue)
        }
        "DELETE" => Some(format!(r#"{{"deleted":{}}}"#, std::mem::take(filed).len())),
        _ => None,
    }
}
