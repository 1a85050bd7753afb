"""One loaded model behind OpenAI's API, Wyoming and a page."""
