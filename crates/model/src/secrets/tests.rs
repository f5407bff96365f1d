//! Tests of what is redacted and what is left alone.

use serde_json::json;

use super::*;

#[test]
fn redacts_secrets_in_urls_and_assignments() {
    for (text, expected) in [
        ("-DURL=https://me:pw@host/x -O2", "-DURL=https://***@host/x -O2"),
        ("a://x:p@ss@h b://tok@h/@v1", "a://***@h b://***@h/@v1"),
        ("https://me:pa/ss@host/x", "https://***@host/x"),
        ("https://host/x?a=1&token=abc&b=2#egg=x", "https://host/x?a=1&token=***&b=2#egg=x"),
        (
            "url: /x.tar.gz?X-Amz-Signature=ab&t=0123456789 (Caused",
            "url: /x.tar.gz?X-Amz-Signature=***&t=*** (Caused",
        ),
        ("-DCUDA=ON -Dapi_key=abc -g", "-DCUDA=ON -Dapi_key=*** -g"),
        ("-DPASS:STRING=abc /DdbPassword=x", "-DPASS:STRING=*** /DdbPassword=***"),
        ("-DPASSWORD='a b' '-DKEY=c d' -g", "-DPASSWORD='***' '-DKEY=***' -g"),
        (r#"-DHF_TOKEN=\"abc\" -g"#, r#"-DHF_TOKEN=\"***\" -g"#),
        ("PASSWORD=$Ecret1 KEY=https://me:pw@host/k", "PASSWORD=*** KEY=https://***@host/k"),
        ("--env=CMAKE_ARGS=-DSECRET=x", "--env=CMAKE_ARGS=-DSECRET=***"),
    ] {
        assert_eq!(Secrets::default().redact(text), expected);
    }
}

#[test]
fn ordinary_text_is_left_alone() {
    for text in [
        "git+https://host:8080/repo@v1 http://[::1]:80/a@b https://host/x?ref=main",
        "-DUSE_AUTH=ON -DKEY_SIZE=256 -DMAX_TOKENS=4096 TOKENIZERS_PARALLELISM=maybe",
        "GIT_AUTHOR_NAME=Ada PWD=/home SSH_AUTH_SOCK=/run/agent BYPASS=all CACHE_KEY=linux",
        "ARG KEY=https://host/a.pub gpgkey=$VENDOR_KEY KEY=$URL/a.key TOKEN=${{ secrets.TOKEN }}",
        "sorted(names, key=len) if token==other else a/b ? c : d",
    ] {
        assert_eq!(Secrets::default().redact(text), text);
    }
}

#[test]
fn a_learned_secret_is_redacted_everywhere() {
    let secrets = Secrets::new("/home/ubuntu/demo".to_owned());
    secrets.clone().learn("HF_TOKEN", "hf_abc123");
    secrets.learn("PIP_INDEX_URL", "https://me:p%40ssword@host/simple");
    secrets.learn("CFLAGS", "-O2 -DAPI_KEY=\"k3y-value\"");
    secrets.learn("SSH_KEY", "-----BEGIN KEY-----\nfirstline\nsecondline\n");
    secrets.learn("DB_PASSWORD", "ubuntu");
    secrets.learn("PIN_KEY", "12");
    assert_eq!(
        secrets.redact("hf_abc123 p@ssword [k3y-value] secondline /home/ubuntu 12"),
        "*** *** [***] *** /home/ubuntu 12"
    );
    assert_eq!(
        Vec::from_iter(secrets.distinctive_values().values()),
        ["HF_TOKEN", "API_KEY", "PIP_INDEX_URL"]
    );
}

#[test]
fn redacting_json_keeps_its_structure() {
    let mut value = json!({ "env": { "HF_TOKEN": "a", "USE_AUTH": "1", "URL": "s://u:p@h" }, "api-key": ["b"], "passed": true });
    Secrets::default().redact_json(&mut value);
    assert_eq!(
        value,
        json!({ "env": { "HF_TOKEN": "***", "USE_AUTH": "1", "URL": "s://***@h" }, "api-key": ["***"], "passed": true })
    );
}

#[test]
fn a_known_secret_never_survives_in_random_text() {
    const PIECES: [&str; 16] =
        ["://", "@", "/", "?", "&", "=", ":", " ", "'", "\"", "\\", "é", "-DTOKEN", "a", "\n", "Zebra42x"];
    let mut random = fastrand::Rng::with_seed(14);
    let secrets = Secrets::default();
    secrets.learn("TOKEN", "Zebra42x");
    for _ in 0..20_000 {
        let text: String = (0..random.usize(..14)).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
        assert!(!secrets.redact(&text).contains("Zebra42x"), "{text}");
    }
}
