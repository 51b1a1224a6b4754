"""Apps, their data and their tasks."""

from fastapi import APIRouter

routes = APIRouter()
