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
        "One\n.\nRCPT TO:<x@other.test>\nTwo"
    );
}

#[test]
fn an_email_tool_needs_an_allow_list() {
    assert_has!(
        Email::new("smtp://127.0.0.1", "shop@example.com").into_tool("mail", "").unwrap_err(),
        "allow"
    );
}
