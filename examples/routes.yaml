# context-mode serve --routes examples/routes.yaml
# This is LiteLLM's format, so its config file can be used as it is. See docs/providers.md.

model_list:
  # Translated by LiteLLM. Needs ANTHROPIC_API_KEY.
  - model_name: smart
    litellm_params:
      model: anthropic/claude-sonnet-4-6
      api_key: os.environ/ANTHROPIC_API_KEY

  # Relayed as bytes, since the server speaks OpenAI's format. It is asked for its window.
  - model_name: local
    litellm_params:
      model: hosted_vllm/Qwen/Qwen3-8B
      api_base: http://localhost:8000/v1

  # A server that does not tell its window, and prices for the bill.
  - model_name: in-house
    litellm_params:
      model: openai/in-house-7b
      api_base: http://localhost:8001/v1
      api_key: none
    model_info:
      max_input_tokens: 32k
      input_cost_per_token: 0.0000002
      output_cost_per_token: 0.0000008

  # Any model that Ollama has pulled: ask for ollama/llama3.2.
  - model_name: "ollama/*"
    litellm_params:
      model: "ollama_chat/*"

router_settings:
  model_group_alias:
    gpt-4o: smart
  fallbacks:
    - smart: [local]
