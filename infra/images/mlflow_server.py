"""Starts MLflow on PostgreSQL and S3, with three users and no anonymous access. Arguments go to `mlflow server`.

`admin` may do anything, `pipeline` may modify what it created, and `service` may only read.
"""

import os
import sys
import tempfile

from mlflow.server.auth.sqlalchemy_store import SqlAlchemyStore
from sqlalchemy import URL

USERS = ("admin", "pipeline", "service")
MIN_PASSWORD_LENGTH = 12
AUTH_CONFIG_TEMPLATE = """[mlflow]
default_permission = READ
admin_username = admin
database_uri = {database_uri}
# Hashing a password takes longer than the rest of a request.
auth_cache_ttl_seconds = 60
"""


def require_variable(name: str) -> str:
    return os.environ.get(name) or sys.exit(f"{name} is not set.")


def main() -> None:
    passwords = {user: require_variable(f"{user.upper()}_PASSWORD") for user in USERS}
    if users_with_short_password := [user for user in USERS if len(passwords[user]) < MIN_PASSWORD_LENGTH]:
        sys.exit(
            f"{users_with_short_password[0].upper()}_PASSWORD must have at least {MIN_PASSWORD_LENGTH} characters."
        )
    database_uri = URL.create(
        "postgresql+pg8000",
        username=os.environ.get("PGUSER", "mlflow"),
        password=require_variable("PGPASSWORD"),
        host=require_variable("PGHOST"),
        port=int(os.environ.get("PGPORT", "5432")),
        database=os.environ.get("PGDATABASE", "mlflow"),
    ).render_as_string(hide_password=False)
    for name in ("MLFLOW_ARTIFACTS_DESTINATION", "MLFLOW_FLASK_SERVER_SECRET_KEY"):
        require_variable(name)

    # Runs at each start, so that changing the secret changes the passwords.
    (users := SqlAlchemyStore()).init_db(database_uri)
    for user, password in passwords.items():
        if users.has_user(user):
            users.update_user(user, password=password)
        else:
            users.create_user(user, password, is_admin=user == "admin")

    with tempfile.NamedTemporaryFile("w", suffix=".ini", delete=False) as file:
        file.write(AUTH_CONFIG_TEMPLATE.format(database_uri=database_uri.replace("%", "%%")))
    # Passed in the environment, since any user on the host can read a command line.
    os.environ |= {"MLFLOW_BACKEND_STORE_URI": database_uri, "MLFLOW_AUTH_CONFIG_PATH": file.name}
    # MLflow's background job runner would use another 3 GB.
    os.environ.setdefault("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    # Otherwise MLflow's assistant would run commands in this container for anyone with a forwarded port.
    os.environ.setdefault("MLFLOW_ENABLE_ASSISTANT_SANDBOX", "true")
    os.execvp("mlflow", ["mlflow", "server", "--app-name", "basic-auth", "--workers", "1", *sys.argv[1:]])


if __name__ == "__main__":
    main()
