"""The addresses of a project's access tokens and CI/CD variables."""

from datetime import date

from bot.demo.fake.entities import Json
from bot.demo.fake.routes import Call, Refused, or_404, route
from bot.demo.fake.state import AccessToken, User, Variable, now
from bot.demo.fake.wire import Response


def _for_maintainers(call: Call, status: int, message: str) -> None:
    if call.user.role < 40:
        raise Refused(status, message)


def _token(token: AccessToken) -> Json:
    return {"id": token.user.id, "name": token.name, "active": token.active}


@route("GET /:project/access_tokens")
def _tokens(call: Call) -> list[Json]:
    _for_maintainers(call, 401, "401 Unauthorized")
    return [_token(token) for token in call.project.access_tokens]


@route("POST /:project/access_tokens")
def _create_token(call: Call) -> Json:
    body, project = call.request.json, call.project
    if call.user.role < 40 or call.user.is_bot or not project.longest_token_days:
        why = "User does not have permission to create project access token"
        raise Refused(400, f"400 Bad request - {why}")
    expires = date.fromisoformat(body["expires_at"])
    if (expires - now().date()).days > project.longest_token_days:
        raise Refused(400, "400 Bad request - Expiration date must be before the limit")
    name = f"project_{project.id}_bot_{len(project.access_tokens)}"
    user = User(name, body.get("access_level", 40), tuple(body["scopes"]), expires, is_bot=True)
    call.users.append(user)
    project.access_tokens.append(token := AccessToken(body["name"], user))
    return _token(token) | {"token": user.token}


@route("DELETE /:project/access_tokens/*")
def _revoke_token(call: Call, token_id: str) -> Response:
    _for_maintainers(call, 400, "400 Bad request")
    live = (token for token in call.project.access_tokens if token.active)
    token = or_404(next((token for token in live if token.user.id == int(token_id)), None))
    token.active = False
    call.users.remove(token.user)
    return Response(204)


def _variable(key: str, variable: Variable) -> Json:
    return {"key": key, "environment_scope": "*", **vars(variable)}


@route("GET /:project/variables")
def _variables(call: Call) -> list[Json]:
    _for_maintainers(call, 403, "403 Forbidden")
    return [_variable(*each) for each in call.project.variables.items()]


@route("POST /:project/variables")
def _create_variable(call: Call) -> Json:
    _for_maintainers(call, 403, "403 Forbidden")
    if (key := call.request.json["key"]) in call.project.variables:
        raise Refused(400, {"key": [f"({key}) has already been taken"]})
    call.project.variables[key] = Variable("")
    return _update_variable(call, key)


@route("PUT /:project/variables/*")
def _update_variable(call: Call, key: str) -> Json:
    _for_maintainers(call, 403, "403 Forbidden")
    variable = or_404(call.project.variables.get(key), "Variable")
    for name in vars(variable).keys() & call.request.json.keys():
        setattr(variable, name, call.request.json[name])
    return _variable(key, variable)


@route("DELETE /:project/variables/*")
def _delete_variable(call: Call, key: str) -> Response:
    _for_maintainers(call, 403, "403 Forbidden")
    or_404(call.project.variables.pop(key, None), "Variable")
    return Response(204)
