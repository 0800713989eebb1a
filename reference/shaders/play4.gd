# Plays the jobs of `reference/godot.py` in Godot 4.
extends SceneTree

func _init():
	play_all.call_deferred()

func play_all():
	var jobs = JSON.parse_string(FileAccess.get_file_as_string("res://order.json"))
	for index in len(jobs):
		var job = jobs[index]
		RenderingServer.set_default_clear_color(Color(job.background[0], job.background[1], job.background[2]))
		var scene = load("res://" + job.scene).instantiate()
		for name in job.get("changes", {}):
			scene.set_indexed(name, str_to_var(job.changes[name]))
		var view = SubViewport.new()
		view.size = Vector2i(job.size[1], job.size[0])
		view.own_world_3d = true
		view.render_target_update_mode = SubViewport.UPDATE_ALWAYS
		view.add_child(scene)
		root.add_child(view)
		var player = scene.get_node("AnimationPlayer")
		player.speed_scale = 0
		# Until its pipelines are built, Godot draws with stand-ins, whose depths differ in their last bits.
		await RenderingServer.frame_post_draw
		await create_timer(1.0).timeout
		for frame in len(job.times):
			if player.autoplay:
				player.seek(job.times[frame], true)
			await RenderingServer.frame_post_draw
			await RenderingServer.frame_post_draw
			view.get_texture().get_image().save_png("res://played%d_%d.png" % [index, frame])
		view.queue_free()
	quit()
