"""A FastAPI application as its author would write it. Each operation answers with what pydantic made of the request."""

from enum import IntEnum, StrEnum
from typing import Annotated, Any, Literal

from fastapi import FastAPI, Form, Header, Query, UploadFile
from pydantic import BaseModel, ConfigDict, Field

app = FastAPI(title="Workshop", generate_unique_id_function=lambda route: route.name)


class Colour(StrEnum):
    RED = "red"
    BLUE = "blue"


class Floor(IntEnum):
    FIRST = 1
    SECOND = 2


class Bolt(BaseModel):
    kind: Literal["bolt"]
    length: float


class Nut(BaseModel):
    kind: Literal["nut"]


class Job(BaseModel):
    title: str
    note: str | None = "none yet"
    colour: Colour | None = None
    code: Annotated[str, Field(pattern=r"^[A-Z]{3}-\d+$")] | None = None
    owner: Annotated[str, Field(pattern=r"^\p{L}+$")] | None = None
    login: Annotated[str, Field(pattern=r"^\w+$")] | None = None
    counts: dict[int, str] = {}
    floors: dict[Floor, bool] = {}
    references: list[int] | list[str] = [0]
    position: tuple[float, str] | None = None
    anything: list[Any] = []
    parts: list[Annotated[Bolt | Nut, Field(discriminator="kind")]] = []
    steps: list["Job"] = []


class Labels(BaseModel):
    model_config = ConfigDict(extra="allow")
    size: Annotated[int, Field(le=10)]


@app.post("/jobs")
def create_job(job: Job):
    return job.model_dump(exclude_unset=True)


@app.get("/jobs")
def list_jobs(
    size: Annotated[int | None, Query(alias="page[size]")] = None,
    colours: Annotated[list[Colour] | None, Query()] = None,
    done: bool = False,
    x_team: Annotated[str | None, Header()] = None,
):
    return {"size": size, "colours": colours, "done": done, "team": x_team}


@app.put("/jobs/{number}/labels")
def set_labels(number: int, labels: Labels):
    return {"number": number, **labels.model_dump()}


@app.post("/drawings")
async def upload_drawing(file: UploadFile, caption: Annotated[str, Form()]):
    return {"caption": caption, "content": (await file.read()).decode()}
