# Scenarios that fail because Countersign serves only tools.
server:
  # completion
  - completion-complete
  # elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  - tools-call-elicitation
  # logging
  - logging-set-level
  - tools-call-with-logging
  # prompts
  - prompts-get-embedded-resource
  - prompts-get-simple
  - prompts-get-with-args
  - prompts-get-with-image
  # resources
  - resources-read-binary
  - resources-read-text
  - resources-subscribe
  - resources-templates-read
  - resources-unsubscribe
  # sampling
  - tools-call-sampling
  # Not a failure but a warning, that no session id was given. The suite counts it all the same.
  - server-sse-multiple-streams:server-sse-multiple-streams-session
