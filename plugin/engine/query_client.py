"""Sends the review's queries to a dedicated worker process, one at a time."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from qgis.PyQt.QtCore import QObject, Qt, pyqtSignal

from ...common.errors import CancelledError, EngineError
from ...common.provenance import InventorySettings
from ...jobs.base import Job
from ...jobs.client import WorkerPool
from ...jobs.queries import Query
from ..resources import tr
from . import service

QUERY_TIMEOUT_S = 60

Response = dict[str, Any]


class QueryClient(QObject):
    """No method waits for a response, so the GUI thread is never blocked by a query."""

    failed = pyqtSignal(str)
    _query_finished = pyqtSignal(object, object)

    def __init__(self, inventory_path: str, settings: InventorySettings) -> None:
        super().__init__()
        self.pool = WorkerPool()
        self.pool.take_idle_worker(service.WORKER_POOL)  # which has imported the engine already
        self._shared_fields: dict[str, Any] = {"inventory": inventory_path, "settings": settings}
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._is_closed = False
        self._query_finished.connect(self._deliver_response, Qt.ConnectionType.QueuedConnection)

    def submit_query(self, query_type: type[Query], **fields: Any) -> Future[Response]:
        """Queue a query. The future raises TarnmapError if the query fails or times out."""
        return self._executor.submit(self._run_query, query_type(**self._shared_fields, **fields))

    def send_async(
        self, callback: Callable[[Response], None], query_type: type[Query], **fields: Any
    ) -> Future[Response]:
        """Queue a query, then call `callback` or emit `failed` in the GUI thread.

        Cancelling the returned future drops a query that has not started.
        """
        return self.send_job(callback, query_type(**self._shared_fields, **fields))

    def send_job(self, callback: Callable[[Response], None], job: Job) -> Future[Response]:
        """Like `send_async`, for a short job that does not concern the inventory."""
        future = self._executor.submit(self._run_query, job)
        future.add_done_callback(lambda _: self._query_finished.emit(callback, future))
        return future

    def close(self) -> None:
        """Drop the queued queries and stop the worker process."""
        self._is_closed = True
        self._executor.shutdown(wait=False, cancel_futures=True)
        self.pool.stop()
        self._executor.shutdown()
        self.pool.stop()  # a worker may have been starting during the first call

    def _run_query(self, query: Job) -> Response:
        try:
            return service.run_job(query, service.TimeoutFeedback(QUERY_TIMEOUT_S), self.pool)
        except CancelledError:
            message = tr("The engine did not respond within {} s; try again.")
            raise EngineError(message.format(QUERY_TIMEOUT_S)) from None

    def _deliver_response(
        self, callback: Callable[[Response], None], future: Future[Response]
    ) -> None:
        if self._is_closed or future.cancelled():
            return
        if error := future.exception():
            self.failed.emit(str(error))
        else:
            callback(future.result())


class PrefetchingQuery:
    """Answers one query type for the displayed item, and prefetches those displayed next."""

    def __init__(
        self, client: QueryClient, query_type: type[Query], callback: Callable[[Response], None]
    ) -> None:
        self._client = client
        self._query_type = query_type
        self._callback = callback
        self._current_id: str | None = None
        self._futures: dict[str, Future[Response]] = {}
        self._responses: dict[str, Response] = {}

    def request(self, field_sets: Sequence[dict[str, Any]]) -> bool:
        """Call back with the response to `field_sets[0]`, and prefetch the others.

        Every other request is dropped. Return whether the callback has already been called.
        """
        fields_by_id = {repr(fields): fields for fields in field_sets}
        self._current_id = next(iter(fields_by_id), None)
        for query_id, future in list(self._futures.items()):
            has_failed = future.done() and (future.cancelled() or future.exception())
            if query_id not in fields_by_id or has_failed:
                self._futures.pop(query_id).cancel()
                self._responses.pop(query_id, None)
        for query_id, fields in fields_by_id.items():
            if query_id not in self._futures:
                callback = partial(self._store_response, query_id)
                self._futures[query_id] = self._client.send_async(
                    callback, self._query_type, **fields
                )
        if self._current_id in self._responses:
            self._callback(self._responses[self._current_id])
        return self._current_id in self._responses

    def _store_response(self, query_id: str, response: Response) -> None:
        if query_id in self._futures:
            self._responses[query_id] = response
            if query_id == self._current_id:
                self._callback(response)
