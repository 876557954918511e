use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE},
};
use haft::{Secrets, json};

fn secret(value: &str) -> Secrets {
    Secrets::new([("KEY", value)]).unwrap()
}

#[test]
fn a_secret_is_masked_in_its_usual_encodings() {
    let secrets = secret("p/a ss&'wö\"rd");
    for spelling in [
        r#"p/a ss&'wö\"rd"#,
        r#"p\/a ss&'w\u00f6\"rd"#,
        r#"p/a ss\u0026'wö\"rd"#,
        "p%2Fa%20ss%26%27w%C3%B6%22rd",
        "p%2Fa+ss%26%27w%C3%B6%22rd",
        "p%2Fa%20ss%26'w%C3%B6%22rd",
        "p/a ss&amp;&#39;wö&quot;rd",
        "702f61207373262777c3b6227264",
    ] {
        assert_eq!(secrets.mask(&format!("<{spelling}>")), "<[masked KEY]>");
    }
    for user in ["al:", "bob:", "alex:"] {
        let login = format!("{user}p/a ss&'wö\"rd");
        for encoded in [STANDARD.encode(&login), URL_SAFE.encode(&login)] {
            assert!(secrets.mask(&encoded).contains("[masked KEY]"), "{encoded}");
        }
    }
}

#[test]
fn a_long_piece_is_masked_and_a_short_secret_only_as_a_word() {
    let secrets = secret("sk-ant-api03-4f9a1c77e2b05d38a6c1");
    assert_eq!(secrets.mask("bad: api03-4f9a1c77e2b0, sorry"), "bad: [masked KEY], sorry");
    assert_eq!(secrets.mask("got sk-ant-api03-4f…"), "got [masked KEY]…");
    assert_eq!(secrets.mask("keys begin sk-ant-api03-..."), "keys begin sk-ant-api03-...");
    assert_eq!(secret("cat9").mask("cat9, concat9, cat99"), "[masked KEY], concat9, cat99");
}

#[test]
fn masked_json_stays_json() {
    let mut value = json!({"pin": 4711, "4711": ["is 4711"], "other": 47110});
    secret("4711").mask_json(&mut value);
    let mask = "[masked KEY]";
    assert_eq!(value, json!({"pin": mask, mask: ["is [masked KEY]"], "other": 47110}));
}

#[test]
fn no_secret_survives_masking_and_concealing_can_be_undone() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut text = |length: std::ops::Range<usize>| -> String {
        (0..random.usize(length)).map(|_| ['a', 'b', 'é', '/'][random.usize(..4)]).collect()
    };
    for _ in 0..500 {
        let values = [text(8..12), text(8..40)];
        let longer = format!("{}{}", values[0], text(1..4));
        let secrets = Secrets::new([("A", &values[0]), ("B", &values[1]), ("C", &longer)]).unwrap();
        let whole = [&text(0..9), &values[1], &text(0..9), &longer, &values[0], &text(0..9)];
        let whole: String = whole.into_iter().cloned().collect();
        let masked = secrets.mask(&whole);
        assert!(values.iter().all(|value| !masked.contains(value)), "{masked}");

        let concealed = secrets.conceal(&whole, |label| format!("|{label}|"));
        let pieces = concealed.split('|').enumerate();
        let revealed =
            pieces.map(|(at, it)| if at % 2 == 0 { it } else { secrets.reveal(it).unwrap() });
        assert_eq!(revealed.collect::<String>(), whole);
    }
}

#[test]
fn a_setting_is_revealed_but_not_masked() {
    let secrets = Secrets::default().with_settings([("REGION", "eu-west-1")]);
    assert_eq!(
        (&*secrets.mask("eu-west-1"), secrets.reveal("REGION")),
        ("eu-west-1", Some("eu-west-1"))
    );
}
