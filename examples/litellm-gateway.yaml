# A config for LiteLLM's own gateway: litellm --config examples/litellm-gateway.yaml
# docs/providers.md says how to put context-mode in front of it, or behind it.

model_list:
  - model_name: smart
    litellm_params:
      model: openai/gpt-4o
      api_key: os.environ/OPENAI_API_KEY
      # With context-mode behind the gateway, this is the proxy's address. Otherwise it is the provider's.
      api_base: os.environ/MODEL_URL

general_settings:
  master_key: os.environ/LITELLM_MASTER_KEY
  # Lets the X-Context-* headers through to a proxy behind the gateway.
  forward_client_headers_to_llm_api: true
