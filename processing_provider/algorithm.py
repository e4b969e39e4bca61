"""Adapts a job class to a Processing algorithm."""

import html
from dataclasses import dataclass
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingOutputFolder,
    QgsProcessingOutputNumber,
)
from qgis.PyQt.QtGui import QIcon
from qgis.PyQt.QtWidgets import QDialog, QWidget

from ..common.errors import CancelledError, TarnmapError
from ..jobs.base import Job, ParameterType
from ..plugin.engine import service
from ..plugin.manual import build_manual_url
from ..plugin.resources import load_icon, tr
from .dialog import TarnmapAlgorithmDialog
from .output_layers import configure_layer_loading
from .parameters import build_definitions
from .values import ValueConverter

# The Help button of any other command opens its section of the reference.
MANUAL_PAGES_BY_COMMAND = {
    "change": "results",
    "classify": "types",
    "delineate": "delineation",
    "export": "results",
    "fetch": "catalogues",
    "hazard": "hazard",
    "map": "tutorial",
    "match": "results",
    "merge": "results",
    "monitor": "monitoring",
    "prepare": "imagery",
    "report": "report",
    "train": "networks",
}


class JobAlgorithm(QgsProcessingAlgorithm):
    """Runs a job in the engine. Parameter and result names are the job's, in upper case."""

    def __init__(self, job_class: type[Job]) -> None:
        super().__init__()
        self.job_class = job_class
        self._inputs: dict[str, Any] = {}
        self._input_error_message = ""

    def createInstance(self) -> "JobAlgorithm":
        return JobAlgorithm(self.job_class)

    def name(self) -> str:
        return self.job_class.algorithm

    def displayName(self) -> str:
        return tr(self.job_class.title)

    def group(self) -> str:
        return tr(self.job_class.group)

    def groupId(self) -> str:
        return self.job_class.group  # a chain's group ID is its group name too

    def icon(self) -> QIcon:
        return load_icon()

    def tags(self) -> list[str]:
        return ["lake", "glacial", "water", self.job_class.command]

    def shortDescription(self) -> str:
        return tr(self.job_class.get_help_paragraphs()[0])

    def shortHelpString(self) -> str:
        paragraphs = [html.escape(tr(text)) for text in self.job_class.get_help_paragraphs()]
        for parameter in self.job_class.get_parameters():
            if parameter.help:
                help_html = html.escape(tr(parameter.help))
                paragraphs.append(f"<strong>{tr(parameter.label)}:</strong> {help_html}")
        return "\n".join(paragraphs)

    def helpUrl(self) -> str:
        if page_name := MANUAL_PAGES_BY_COMMAND.get(self.job_class.command):
            return build_manual_url(page_name)
        return build_manual_url("algorithms", self.job_class.title)

    def createCustomParametersWidget(self, parent: QWidget | None = None) -> QDialog:
        suggestions = {
            parameter.name.upper(): parameter.choices
            for parameter in self.job_class.get_parameters()
            if parameter.type is ParameterType.MODEL
        }
        return TarnmapAlgorithmDialog(self, parent, suggestions)

    def initAlgorithm(self, _configuration: dict[str, Any] | None = None) -> None:
        for definition in build_definitions(self.job_class.get_parameters()):
            self.addParameter(definition)
        for name, label in self.job_class.numeric_outputs.items():
            self.addOutput(QgsProcessingOutputNumber(name.upper(), tr(label)))
        for name, label in self.job_class.directory_outputs.items():
            self.addOutput(QgsProcessingOutputFolder(name.upper(), tr(label)))

    def prepareAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, _: QgsProcessingFeedback
    ) -> bool:
        """Convert the inputs. This runs in the thread that owns the layers."""
        self._input_error_message = ""
        try:
            self._inputs = self._convert_values(parameters, context, is_output=False)
        except TarnmapError as error:
            # An exception raised in this method does not reach the caller of `processing.run`.
            service.log_exception(error)
            self._input_error_message = str(error)
        return True

    def processAlgorithm(
        self,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
    ) -> dict[str, Any]:
        if self._input_error_message:
            raise QgsProcessingException(self._input_error_message)
        # QGIS loads only the outputs that were resolved with this method's `context`.
        outputs = self._convert_values(parameters, context, is_output=True)
        try:
            job = self.job_class(**self._inputs, **outputs)
            result = service.run_job(job, ProcessingJobFeedback(feedback))
        except CancelledError:
            return {}
        except TarnmapError as error:
            raise QgsProcessingException(str(error)) from None
        output_paths = job.get_outputs()
        for parameter in job.get_parameters():
            if parameter.name in output_paths:
                configure_layer_loading(parameter, result[parameter.name], context)
        result_names = [*job.numeric_outputs, *job.directory_outputs, *output_paths]
        return {name.upper(): result[name] for name in result_names}

    def _convert_values(
        self, parameters: dict[str, Any], context: QgsProcessingContext, is_output: bool
    ) -> dict[str, Any]:
        converter = ValueConverter(self, parameters, context)
        return {
            parameter.name: converter.convert_value(parameter)
            for parameter in self.job_class.get_parameters()
            if parameter.type.is_output == is_output
        }


@dataclass(frozen=True)
class ProcessingJobFeedback:
    """A `JobFeedback` that forwards to Processing's feedback."""

    feedback: QgsProcessingFeedback

    def report_progress(self, fraction: float) -> None:
        """Set the progress bar; `fraction` is from 0 to 1."""
        self.feedback.setProgress(100 * fraction)

    def log_message(self, text: str, is_warning: bool) -> None:
        """Append `text` to the algorithm's log."""
        if is_warning:
            self.feedback.pushWarning(text)
        else:
            self.feedback.pushInfo(text)

    def is_cancelled(self) -> bool:
        """Return whether the user has cancelled the algorithm."""
        return self.feedback.isCanceled()
