# `mwr serve` on a CPU, with the model `ages`. Untried: it has not been built.
FROM python:3.12-slim

COPY . /source
RUN pip install --no-cache-dir "/source[cpu,serve,heic,dicom]" /source/models && useradd --create-home mwr
USER mwr
WORKDIR /home/mwr

EXPOSE 8000
# The empty ProxyHandler keeps HTTP_PROXY out of it.
HEALTHCHECK --start-period=30s CMD ["python", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:8000/health')"]
# docker stop waits ten seconds.
ENTRYPOINT ["mwr", "serve", "--host", "0.0.0.0", "--grace", "7"]
CMD ["ages"]
