# What Haft does not pass in the official conformance suite, and why. `.ci/conformance` fails on
# any other failure, and on any of these that starts to pass.
server:
  # Haft serves tools, and no resources, prompts or completions of their arguments.
  - completion-complete
  - sep-2164-resource-not-found
  - resources-list
  - resources-read-text
  - resources-read-binary
  - resources-templates-read
  - resources-subscribe
  - resources-unsubscribe
  - prompts-list
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-embedded-resource
  - prompts-get-with-image
  - input-required-result-non-tool-request
  - caching:sep-2549-prompts-list-caching-hints
  - caching:sep-2549-resources-list-caching-hints
  - caching:sep-2549-resources-templates-list-caching-hints
  # The only input that it asks for is one approval. These want other forms, a model or roots.
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  - input-required-result-basic-elicitation
  - input-required-result-basic-sampling
  - input-required-result-basic-list-roots
  - input-required-result-multiple-input-requests
  - input-required-result-multi-round
  - input-required-result-capability-check
  # A warning: an answer that comes without the state of its question approves nothing.
  - input-required-result-ignore-extra-params
  # A warning: it never closes a stream in the middle of a call.
  - server-sse-polling
  # It needs no capability: a client that cannot be asked gets a refusal that its model can read.
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
client:
  # Haft fills in no forms for a server.
  - elicitation-sep1034-client-defaults
  # It sends the headers that it is given, and has no OAuth.
  - auth/metadata-default
  - auth/metadata-var1
  - auth/metadata-var2
  - auth/metadata-var3
  - auth/basic-cimd
  - auth/scope-from-www-authenticate
  - auth/scope-from-scopes-supported
  - auth/scope-omitted-when-undefined
  - auth/scope-step-up
  - auth/scope-retry-limit
  - auth/token-endpoint-auth-basic
  - auth/token-endpoint-auth-post
  - auth/token-endpoint-auth-none
  - auth/pre-registration
  - auth/resource-mismatch
  - auth/offline-access-scope
  - auth/offline-access-not-supported
  - auth/authorization-server-migration
  - auth/iss-supported
  - auth/iss-not-advertised
  - auth/iss-supported-missing
  - auth/iss-wrong-issuer
  - auth/iss-unexpected
  - auth/iss-normalized
  - auth/metadata-issuer-mismatch
