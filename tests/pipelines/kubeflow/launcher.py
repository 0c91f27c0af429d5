"""Runs a compiled file in the manner of Kubeflow's launcher, each step in a process of its own.

A folder stands for the bucket, and a scratch folder for each pod's disk. Kubeflow's DockerRunner,
in `in_containers.py`, neither copies artifacts nor blanks their types as the launcher does.
"""

import graphlib
import itertools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import yaml
from google.protobuf import json_format
from kfp.pipeline_spec import pipeline_spec_pb2 as kfp_pb2

POD_FOLDERS = {"minio": "minio", "s3": "s3", "gs": "gcs"}


class StepFailed(Exception):
    pass


class Compiled:
    """A compiled file, parsed strictly."""

    def __init__(self, file, folder, **parameters):
        self.folder = Path(folder)
        self.spec, self.root, given = self.load(Path(file).read_text())
        deployment = json_format.MessageToDict(self.spec.deployment_spec)
        self.executors = json_format.ParseDict(
            deployment, kfp_pb2.PipelineDeploymentConfig()
        ).executors
        declared = self.spec.root.input_definitions.parameters
        assert parameters.keys() <= set(declared)
        self.parameters = {
            name: json_format.MessageToDict(parameter.default_value)
            for name, parameter in declared.items()
            if parameter.HasField("default_value")
        } | {**given, **parameters}
        assert self.parameters.keys() == set(declared), "a run parameter has no value"

    def container(self, name):
        return self.executors[self.component(name).executor_label].container

    def component(self, name):
        return self.spec.components[self.spec.root.dag.tasks[name].component_ref.name]


class Vertex(Compiled):
    def load(self, text):
        job = json_format.Parse(text, kfp_pb2.PipelineJob())
        spec = json_format.ParseDict(json.loads(text)["pipelineSpec"], kfp_pb2.PipelineSpec())
        values = json_format.MessageToDict(job.runtime_config).get("parameterValues", {})
        return spec, job.runtime_config.gcs_output_directory, values


class Kubeflow(Compiled):
    def __init__(self, file, folder, **parameters):
        super().__init__(file, folder, **parameters)
        self.outputs, self.values, self._ids = {}, {}, itertools.count(1)

    def run(self):
        tasks = self.spec.root.dag.tasks
        order = graphlib.TopologicalSorter({name: tasks[name].dependent_tasks for name in tasks})
        for name in order.static_order():
            self.run_step(name)
        return self

    def metadata(self, step, key):
        return json_format.MessageToDict(self.outputs[step][key].metadata)

    def run_step(self, name):
        pod = self.folder / "pods" / name
        pod.mkdir(parents=True)
        call = self._call(name, pod)
        self.before(call, pod)
        container = self.container(name)
        assert not container.HasField("lifecycle"), "Kubeflow would ignore this hook"
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        process = subprocess.run(
            [*container.command, *(_filled(argument, call) for argument in container.args)],
            cwd=pod,
            env=os.environ | {"PATH": path, "SHARDSMITH_LAUNCHER_ROOT": str(pod)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if process.returncode:
            raise StepFailed(f"{name} ended with {process.returncode}:\n{process.stdout[-4000:]}")
        reply, result = Path(call.outputs.output_file), kfp_pb2.ExecutorOutput()
        if reply.exists():
            json_format.Parse(reply.read_text(), result)
        for key, parameter in call.outputs.parameters.items():
            value = result.parameter_values.get(key)
            text = value.string_value if value else Path(parameter.output_file).read_text()
            self.values[name, key] = text
        self.outputs[name] = {key: v.artifacts[0] for key, v in call.outputs.artifacts.items()}
        for key, entry in result.artifacts.items():
            (reported,), artifact = entry.artifacts, self.outputs[name][key]
            assert None not in json_format.MessageToDict(reported.metadata).values()
            artifact.uri = reported.uri or artifact.uri
            artifact.metadata.MergeFrom(reported.metadata)
        self.after(self.outputs[name].values(), pod)
        shutil.rmtree(pod)

    def _call(self, name, pod):
        task = self.spec.root.dag.tasks[name]
        call = kfp_pb2.ExecutorInput()
        for key, source in task.inputs.parameters.items():
            value = call.inputs.parameter_values[key]
            if source.component_input_parameter:
                json_format.ParseDict(self.parameters[source.component_input_parameter], value)
            elif (origin := source.task_output_parameter).producer_task:
                value.string_value = self.values[origin.producer_task, origin.output_parameter_key]
            else:
                value.CopyFrom(source.runtime_value.constant)
        for key, source in task.inputs.artifacts.items():
            origin = source.task_output_artifact
            artifact = self.outputs[origin.producer_task][origin.output_artifact_key]
            call.inputs.artifacts[key].artifacts.append(artifact)
        outputs = self.component(name).output_definitions
        for key in outputs.parameters:
            call.outputs.parameters[key].output_file = str(pod / "parameters" / key)
        for key, output in outputs.artifacts.items():
            uri = f"{self.root}/{name}/{key}"
            call.outputs.artifacts[key].artifacts.add(uri=uri, type=output.artifact_type)
        call.outputs.output_file = str(pod / "outputs/output_metadata.json")
        return call

    def load(self, text):
        spec, *platforms = yaml.safe_load_all(text)
        spec = json_format.ParseDict(spec, kfp_pb2.PipelineSpec())
        for platform in platforms:
            json_format.ParseDict(platform, kfp_pb2.PlatformSpec())
        assert spec.schema_version == "2.1.0"
        assert all(re.fullmatch("[-A-Za-z0-9]+", name) for name in spec.root.dag.tasks)
        assert all(set(e) == {"container"} for e in spec.deployment_spec["executors"].values())
        return spec, spec.default_pipeline_root or "minio://mlpipeline/v2/artifacts", {}

    def path(self, step, key):
        return self._in(self.folder / "buckets", self.outputs[step][key].uri)

    def before(self, call, pod):
        for entry in call.inputs.artifacts.values():
            for artifact in entry.artifacts:
                artifact.type.instance_schema = ""
                self._copy(artifact.uri, self.folder / "buckets", pod)
        logs = call.outputs.artifacts["executor-logs"].artifacts.add(uri=f"{self.root}/logs")
        logs.type.schema_title = "system.Artifact"
        for entry in call.outputs.artifacts.values():
            self._in(pod, entry.artifacts[0].uri).parent.mkdir(parents=True, exist_ok=True)

    def after(self, artifacts, pod):
        for artifact in artifacts:
            artifact.name = str(next(self._ids))
            self._copy(artifact.uri, pod, self.folder / "buckets")

    def _copy(self, uri, source, target):
        """Only files travel: a bucket has no empty folders."""
        top = self._in(source, uri)
        for file in filter(Path.is_file, [top, *top.rglob("*")]):
            copy = target / file.relative_to(source)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)

    @staticmethod
    def _in(disk, uri):
        scheme, _, path = uri.partition("://")
        assert scheme in POD_FOLDERS, f"the launcher would not upload {uri}"
        return disk / POD_FOLDERS[scheme] / path


def _filled(argument, call):
    values = {"{{$}}": json_format.MessageToJson(call, indent=None)}
    for key, value in call.inputs.parameter_values.items():
        values[f"{{{{$.inputs.parameters['{key}']}}}}"] = value.string_value
    for key, parameter in call.outputs.parameters.items():
        values[f"{{{{$.outputs.parameters['{key}'].output_file}}}}"] = parameter.output_file
    return re.sub(r"{{\$.*?}}", lambda placeholder: values[placeholder[0]], argument)
