_target_: null # a subclass of sparse_nonlocal.tasks.Task, called as Task(data, **options); further keys are those options
