use haft::{Effect, json};
use haft_testkit::{MailServer, assert_has};
use haft_tools::Email;

use crate::*;

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn mail_goes_only_to_allowed_recipients_and_its_text_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let server = MailServer::start(folder.path());
    let tool = Email::new(&server.url, "Shop <shop@example.com>")
        .allow("*@example.com")
        .into_tool("mail", "")
        .unwrap();
    assert_eq!(tool.definition().effect, Effect::Destructive);
    let send = async |to: &[&str], subject: &str| {
        call_tool(
            &tool,
            json!({"to": to, "subject": subject, "body": "One\n.\nRCPT TO:<x@other.test>\nTwo"}),
        )
        .await
    };

    for other in [
        "x@other.test",
        "x@example.com.other.test",
        "x@other.test, a@example.com",
        "\"x@other.test\"@example.com",
        "x%other.test@example.com",
        "a@example.com <x@other.test>",
    ] {
        assert_has!(failure(send(&["a@example.com", other], "Hi").await), "Nothing was sent");
    }
    failure(send(&["a@example.com"], "Hi\r\nBcc: x@other.test").await);
    assert!(server.messages().is_empty());

    success(send(&["a@Example.com"], "Your refund").await);
    assert_eq!(server.messages().len(), 1);
    assert_has!(
        server.messages()[0],
        "X-RcptTo: a@Example.com\n",
        "Subject: Your refund",
        "Message-ID: <",
        "One\n.\nRCPT TO:<x@other.test>\nTwo"
    );
}

#[tokio::test]
#[ignore = "needs aiosmtpd"]
async fn mail_can_be_allowed_to_the_caller_alone() {
    let folder = tempfile::tempdir().unwrap();
    let server = MailServer::start(folder.path());
    let email = Email::new(&server.url, "shop@example.com").allow("{caller.id}@example.com");
    let tool = email.into_tool("mail", "").unwrap();
    let letter = |to| json!({"to": [to], "subject": "Hi", "body": "Hi"});
    failure(call_tool(&tool, letter("blake@example.com")).await);
    success(call_tool(&tool, letter("alex@example.com")).await);
}

#[test]
fn an_email_tool_needs_an_allow_list() {
    assert_has!(
        Email::new("smtp://127.0.0.1", "shop@example.com").into_tool("mail", "").unwrap_err(),
        "allow"
    );
}
