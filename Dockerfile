FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /source
ENV UV_PROJECT_ENVIRONMENT=/opt/onceledger UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy
COPY pyproject.toml uv.lock ./
COPY clients/python/pyproject.toml clients/python/
RUN uv sync --locked --no-dev --no-install-project
COPY . .
RUN uv sync --locked --no-dev --no-editable

FROM python:3.11-slim
# With no DATABASE_URL, PostgreSQL's programs are downloaded into the user's home.
RUN useradd --system --create-home onceledger && install -d -o onceledger /data
COPY --from=build /opt/onceledger /opt/onceledger
ENV PATH=/opt/onceledger/bin:$PATH ONCELEDGER_DATA_DIR=/data
USER onceledger
WORKDIR /data
EXPOSE 8000 8001
ENTRYPOINT ["onceledger"]
CMD ["serve", "--host", "0.0.0.0"]
