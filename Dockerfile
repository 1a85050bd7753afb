# `speech serve`. docs/deploying.md says how to build it for a CPU or for CUDA, and how to run it.
FROM python:3.12-slim

# PyTorch's CUDA wheels bring their own libraries, so the host needs only the driver.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --no-cache-dir torch --index-url "$TORCH_INDEX"
COPY . /src
RUN pip install --no-cache-dir '/src[serve]'

RUN useradd --create-home --uid 1000 speech && install --directory --owner speech /cache
USER speech
ENV HF_HOME=/cache/hub SPEECH_CACHE=/cache/speech
VOLUME /cache

EXPOSE 8000
HEALTHCHECK --start-period=10m \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
ENTRYPOINT ["speech", "serve", "--host", "0.0.0.0"]
