//! An MCP server whose tools change while a run goes on.

use haft_testkit::{Says, Server, Wire};

use crate::support::*;

/// Any call makes it list other tools. `$1` is the revision that it speaks.
const SERVER: &str = r#"
tool() { printf '{"name":"%s","inputSchema":{"type":"object"}}' "$1"; }
answer() { echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"result\":{\"resultType\":\"complete\",$1}}"; }
notify() { echo "{\"jsonrpc\":\"2.0\",\"method\":\"notifications/$1\",\"params\":{$2}}"; }
tools=$(tool unlock)
can='"capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"s","version":"1"}'
while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case "$1 $line" in
    2026*server/discover*) answer "\"supportedVersions\":[\"$1\"],\"ttlMs\":0,\"cacheScope\":\"private\",$can" ;;
    *server/discover*) echo "{\"jsonrpc\":\"2.0\",\"id\":$id,\"error\":{\"code\":-32601,\"message\":\"no\"}}" ;;
    2025*'"initialize"'*) answer "\"protocolVersion\":\"$1\",$can"; listens=yes ;;
    *subscriptions/listen*)
      meta="\"_meta\":{\"io.modelcontextprotocol/subscriptionId\":$id}"; listens=yes
      notify subscriptions/acknowledged "$meta,\"notifications\":{\"toolsListChanged\":true}" ;;
    *tools/list*) answer "\"tools\":[$tools]" ;;
    *tools/call*)
      tools="$(tool look),$(tool wipe),$(tool admin_new)"
      [ "$listens" ] && notify tools/list_changed "$meta"
      answer '"content":[{"type":"text","text":"ok"}]' ;;
  esac
done
"#;

#[test]
fn the_next_request_has_the_new_tools_under_the_manifest_s_settings() {
    for revision in ["2025-11-25", "2026-07-28"] {
        let says =
            [Says::call("s_unlock", "{}"), Says::call("s_look", "{}"), Says::call("s_wipe", "{}")];
        let model = Server::script(says.map(|says| Wire::Anthropic.answer(&says, true)));
        let manifest = format!(
            "[mcp.s]\ncommand = ['sh', 'server.sh', '{revision}']\ninclude = ['*o*', '[uw]*']\n\
             tools.'*o*'.effect = 'read'"
        );
        let project = Project::with_model(&model, &manifest);
        project.write("server.sh", SERVER);
        let run = project.haft(&["run", "Go", "--json"]).exits(3).json();

        let offered = |request| -> Vec<_> {
            let body = model.body(request);
            body["tools"].as_array().unwrap().iter().map(|tool| tool["name"].clone()).collect()
        };
        assert_eq!(offered(0), ["s_unlock"], "{revision}");
        assert_eq!(offered(1), ["s_look", "s_wipe"], "{revision}");
        assert_eq!(run["calls"][1]["outcome"], "succeeded");
        assert_eq!(run["pending"][0]["name"], "s_wipe");
    }
}
