"""Every table. After a change here, `make migration` brings the migration into line."""

from optio.db.tables.accounts import Answer, ApiKey, Install, Member, Secret, User, Workspace
from optio.db.tables.apps import IS_UNARCHIVED, App, AppVersion, DataTable, TaskLink
from optio.db.tables.definitions import DedupeKey, Definition, PromptTemplate, Repo, Trigger, TriggerDelivery
from optio.db.tables.money import MonthlyBudget, Spend
from optio.db.tables.notices import Notice, Subscription
from optio.db.tables.runs import HAS_INDEXED_WORDS, HAS_LOOSE_ENDS, Dependency, Event, OutboxRow, Run
from optio.db.tables.staff import Agent, AuditRow, Group
from optio.db.tables.talk import Comment, Message
from optio.db.tables.tallies import Tally
from optio.db.tables.tickets import HostDelivery, IssueWatch, Ticket
from optio.db.tables.turns import Log, OpenCall, Sandbox, SavedWork, Turn, WorkingDiff
